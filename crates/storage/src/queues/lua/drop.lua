#!lua flags=allow-oom
-- Deletes a queue with all that it holds, and ends the polls that are parked on it.
--   ARGV   name
--   Reply  1; nil if there is no queue
local hints = require 'hints'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local usage = require 'usage'

if not queue.exists then
  return nil
end
queue.account_for_none('live_bytes')
queue.account_for_none('dead_bytes')
queue.save_usage()
usage.add(keys.usage, 'queues', -1)
for _, key in pairs(keys) do
  if key ~= keys.catalog and key ~= keys.due and key ~= keys.usage and key ~= keys.ranking then
    redis.call('UNLINK', key)
  end
end
redis.call('ZREM', keys.ranking, queue.rules.address)
redis.call('ZREM', keys.due, queue.rules.address)
redis.call('HDEL', keys.catalog, ARGV[1])
hints.wake_all(queue.rules.address)
return 1
