#!lua flags=allow-oom
-- Reads a queue's settings and counts, as of now.
--   Reply  revision, settings, created at, modified at, ready, delayed, in flight, dead, the oldest
--          ready message's age in milliseconds, the totals; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  return nil
end
upkeep.run()
queue.save()

-- Whatever one step of upkeep did not reach is ready all the same.
local now = clock.now
local overdue = redis.call('ZCOUNT', keys.delayed, '-inf', now - places.delay_offset)
local lapsed = redis.call('ZCOUNT', keys.in_flight, '-inf', now)
local meta = redis.call('HMGET', keys.meta, 'settings', 'created_at', 'modified_at')
return {
  queue.revision,
  meta[1],
  meta[2],
  meta[3],
  ready.count() + overdue + lapsed,
  redis.call('ZCARD', keys.delayed) - overdue,
  redis.call('ZCARD', keys.in_flight) - lapsed,
  redis.call('ZCARD', keys.dead),
  math.max(0, now - ready.oldest_due_at()),
  redis.call('HMGET', keys.meta, 'sent', 'deleted', 'expired', 'dead_lettered'),
}
