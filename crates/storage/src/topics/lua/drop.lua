#!lua flags=allow-oom
-- Deletes a topic. Its log stays until each subscription has had what was published, and a new topic of
-- the same name has a log of its own.
--   Reply  1; nil if there is no topic
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local usage = require 'usage'

if not queue.exists then
  return nil
end

redis.call('UNLINK', keys.arrivals, keys.memos, keys.memo_expiry)
queue.counts.memo_bytes = 0
queue.needs_tending(clock.now)
queue.save()

usage.count_settings(keys.usage, keys.meta, nil)
usage.add(keys.usage, 'topics', -1)
redis.call('HDEL', keys.meta, 'generation', 'revision', 'settings')
redis.call('ZREM', keys.ranking, queue.rules.address)
redis.call('HDEL', keys.catalog, queue.rules.name)
return 1
