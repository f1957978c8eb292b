#!lua flags=allow-oom
-- Reads a topic's settings and counts. It is not declared read-only, so that its reply is confirmed as a
-- write's is: it vouches for an earlier attempt to make the topic.
--   Reply  name, revision, settings, created at, modified at, the counts, the number of subscriptions,
--          the messages that the last of them has not had, and the oldest one's age in milliseconds; nil
--          if there is no topic
local clock = require 'clock'
local cursors = require 'topics.cursors'
local keys = require 'queues.keys'
local log = require 'topics.log'
local queue = require 'queues.queue'
local topic_keys = require 'topics.keys'

if not queue.exists then
  return nil
end

local last = cursors.last()
local settings, created_at, modified_at, counts =
  unpack(redis.call('HMGET', keys.meta, 'settings', 'created_at', 'modified_at', 'counts'))
return {
  queue.rules.name,
  queue.revision,
  settings,
  created_at,
  modified_at,
  counts,
  redis.call('HLEN', topic_keys.endpoints),
  last and math.max(0, queue.counts.sent - last.passed) or 0,
  last and math.max(0, clock.now - log.published_at(last.spot)) or 0,
}
