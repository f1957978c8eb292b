#!lua flags=no-writes
-- Reads a queue's last move tasks.
--   Reply  a JSON list; nil if there is no queue
local keys = require 'queues.keys'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end
return redis.call('HGET', keys.meta, 'tasks') or '[]'
