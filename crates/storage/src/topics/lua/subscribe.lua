#!lua flags=allow-oom
-- Subscribes a queue from the next message on, unless it is subscribed. The caller has found room for it.
--   ARGV   the subscriber; the queue's name; then, unless this is only to look: a new id, the settings,
--          their revision, and the most subscriptions that a topic may have
--   Reply  the id of the queue's subscription; '' if it has none; nil if there is no topic, or the
--          subscriber is not invited to it
local cursors = require 'topics.cursors'
local log = require 'topics.log'
local queue = require 'queues.queue'
local topic_keys = require 'topics.keys'

local tenant, name, id, settings, revision, most = unpack(ARGV)

if not (queue.exists and cursors.is_invited(tenant)) then
  return nil
end
local endpoint = tenant .. ':' .. name
local existing = redis.call('HGET', topic_keys.endpoints, endpoint)
if existing or not id or redis.call('HLEN', topic_keys.endpoints) >= tonumber(most) then
  return existing or ''
end
redis.call('HSET', topic_keys.subscriptions, id, revision .. settings)
redis.call('HSET', topic_keys.endpoints, endpoint, id)
cursors.save({
  id = id,
  tenant = tenant,
  endpoint = endpoint,
  revision = revision,
  spot = log.finish(),
  passed = queue.counts.sent,
  expired = 0,
})
return id
