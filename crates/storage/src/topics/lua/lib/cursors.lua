-- Where each subscription is in its topic's log. A cursor has:
--   id, tenant    the subscription's, and the subscriber's
--   endpoint      its field in `endpoints`
--   revision      differs after every change of its settings
--   spot          of the first message that it has not had
--   passed        how many messages came before that
--   expired       how many of those it never had
--   obstacle      why its last delivery failed, until one succeeds
--   pause         how long it now waits between tries
--   needs         the room that it lacked, until a mover has found that its queue has it
--   has_ended     set from its end until its queue has forgotten it
local clock = require 'clock'
local keys = require 'queues.keys'
local log = require 'topics.log'
local queue = require 'queues.queue'
local sorted = require 'sorted'
local topic_keys = require 'topics.keys'

local cursors = {}

-- Retention moves no cursor. One that it has passed catches up here.
function cursors.find(id)
  local packed = redis.call('HGET', keys.lanes, id)
  local cursor = packed and cmsgpack.unpack(packed) or nil
  if cursor and cursor.spot < log.start() then
    cursor.expired = cursor.expired + math.max(0, log.dropped() - cursor.passed)
    cursor.spot, cursor.passed = log.start(), log.dropped()
    cursor.needs = cursor.needs and 0
  end
  return cursor
end

function cursors.is_invited(tenant)
  return queue.rules.invited[tenant] ~= nil
end

-- The cursor of a subscription that is in force, if it is the tenant's own or on the tenant's topic.
function cursors.find_for(tenant, id)
  local cursor = queue.counts and cursors.find(id)
  local is_visible = cursor and (tenant == cursor.tenant or tenant == queue.rules.owner)
  return is_visible and not cursor.has_ended and cursors.is_invited(cursor.tenant) and cursor or nil
end

function cursors.write(cursor)
  redis.call('HSET', keys.lanes, cursor.id, cmsgpack.pack(cursor))
end

-- A mover is to come at `at`; or, without it, after the next publish.
function cursors.save(cursor, at)
  local spot = string.format('%d', cursor.spot)
  cursors.write(cursor)
  if not cursor.has_ended then
    redis.call('ZADD', topic_keys.positions, spot, cursor.id)
  end
  if at then
    redis.call('ZADD', keys.lane_times, at, cursor.id)
    redis.call('ZREM', topic_keys.idle, cursor.id)
    queue.needs_tending(at)
  else
    redis.call('ZADD', topic_keys.idle, spot, cursor.id)
    redis.call('ZREM', keys.lane_times, cursor.id)
  end
end

-- It must then be saved, with a time.
function cursors.finish(cursor)
  if not cursor.has_ended then
    cursor.has_ended = true
    redis.call('HDEL', topic_keys.endpoints, cursor.endpoint)
    redis.call('ZREM', topic_keys.positions, cursor.id)
  end
end

function cursors.remove(cursor)
  redis.call('HDEL', keys.lanes, cursor.id)
  redis.call('HDEL', topic_keys.subscriptions, cursor.id)
  redis.call('ZREM', keys.lane_times, cursor.id)
  if not queue.exists then
    queue.needs_tending(clock.now)
  end
end

-- The ids of some that need a mover and have none. Once the topic is deleted, so do the idle ones.
function cursors.due(most)
  local ids = sorted.up_to(keys.lane_times, clock.now, most)
  local behind = queue.exists and string.format('(%d', log.finish()) or '+inf'
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', topic_keys.idle, '-inf', behind, 'LIMIT', 0, most - #ids)) do
    ids[#ids + 1] = id
  end
  return ids
end

-- The one that is furthest behind.
function cursors.last()
  local id = redis.call('ZRANGE', topic_keys.positions, 0, 0)[1]
  return id and cursors.find(id)
end

-- Drops what every subscription has had.
function cursors.trim_log()
  log.drop(sorted.first_score(topic_keys.positions), math.huge)
end

return cursors
