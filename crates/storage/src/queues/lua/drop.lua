#!lua flags=allow-oom
-- Deletes a queue with all that it holds, and ends the polls that are parked on it. What is in its
-- outbox has already left, and still arrives.
--   ARGV   name
--   Reply  1; nil if there is no queue
local completed = require 'queues.completed'
local hints = require 'hints'
local keys = require 'queues.keys'
local purge = require 'queues.purge'
local queue = require 'queues.queue'
local usage = require 'usage'

if not queue.exists then
  return nil
end

local address, counts = queue.rules.address, queue.counts
purge.live()
purge.dead()
for _, total in ipairs({ 'sent', 'deleted', 'failed', 'expired', 'dead_lettered', 'damaged' }) do
  counts[total] = 0
end
queue.save()

usage.count_settings(keys.usage, keys.meta, nil)
completed.forget_all()
redis.call('UNLINK', keys.arrivals)
redis.call('HDEL', keys.meta, 'generation', 'revision', 'settings', 'tasks', 'busy_cursor', 'pace')
if redis.call('EXISTS', keys.lanes, keys.objects) == 0 then
  purge.remains(address)
end
usage.add(keys.usage, 'queues', -1)
redis.call('ZREM', keys.ranking, address)
redis.call('HDEL', keys.catalog, ARGV[1])
hints.wake_all(address)
return 1
