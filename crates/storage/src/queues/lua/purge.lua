#!lua flags=allow-oom
-- Removes all of a queue's live messages, or all of its dead letters.
--   ARGV   'live' or 'dead'
--   Reply  how many were removed; nil if there is no queue
local purge = require 'queues.purge'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end
local count = purge[ARGV[1]]()
queue.save()
return count
