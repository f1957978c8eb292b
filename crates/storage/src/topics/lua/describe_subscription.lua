#!lua flags=no-writes
-- Reads a subscription, for its subscriber or for the topic's owner.
--   ARGV   the tenant that asks, the subscription's id
--   Reply  the topic's name; 1 if it exists; the subscriber; how many messages it has passed; how many
--          there have been; the oldest pending one's age in milliseconds; how many expired; then, only for
--          the subscriber, its entry in `subscriptions`, and its obstacle if it has one; nil if the
--          tenant has no such subscription
local clock = require 'clock'
local cursors = require 'topics.cursors'
local log = require 'topics.log'
local queue = require 'queues.queue'
local topic_keys = require 'topics.keys'

local tenant, id = unpack(ARGV)

local cursor = cursors.find_for(tenant, id)
if not cursor then
  return nil
end
local is_own = tenant == cursor.tenant
return {
  queue.rules.name,
  queue.exists and 1 or 0,
  cursor.tenant,
  cursor.passed,
  queue.counts.sent,
  math.max(0, clock.now - log.published_at(cursor.spot)),
  cursor.expired,
  is_own and redis.call('HGET', topic_keys.subscriptions, id),
  is_own and cursor.obstacle or false,
}
