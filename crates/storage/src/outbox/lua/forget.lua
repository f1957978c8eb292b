#!lua flags=allow-oom
-- On a target: forgets a lane that has had nothing to carry for a while.
--   ARGV   the lane's id, and the number of its last batch, which the source has settled
--   Reply  1; nil if there is no queue
local keys = require 'queues.keys'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end
-- A later batch may have come since, and not be settled yet.
local last = tonumber(redis.call('HGET', keys.arrivals, ARGV[1]))
if last and last <= tonumber(ARGV[2]) then
  redis.call('HDEL', keys.arrivals, ARGV[1])
  queue.counts.forgotten = queue.counts.forgotten + 1
  queue.save()
end
return 1
