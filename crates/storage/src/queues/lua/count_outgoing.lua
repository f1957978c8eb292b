#!lua flags=no-writes
-- Counts the redriven messages that have not yet reached their queues.
--   ARGV   ids
--   Reply  how many of them are still in the outbox; nil if there is no queue
local keys = require 'queues.keys'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local count = 0
for _, score in ipairs(redis.call('ZMSCORE', keys.outbox, unpack(ARGV))) do
  count = count + (score and tonumber(score) < 0 and 1 or 0)
end
return count
