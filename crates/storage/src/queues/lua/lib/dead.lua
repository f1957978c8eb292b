-- The dead letters that a queue holds, and the outbox through which messages leave for others.
local bulk = require 'bulk'
local clock = require 'clock'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'

-- Redrives and move tasks score below zero, so dead letters whose target is missing cannot
-- hold them up.
local PRIORITY = 2 ^ 50

local dead = {}

-- Sets live messages aside, as DEAD, REDRIVEN or MOVED.
function dead.park(messages, reason)
  local adds = {}
  for _, message in ipairs(messages) do
    local id, place, serial = message.id, message.place, queue.next_serial()
    -- An earlier copy may still be here, in a move that arrived but is not yet settled.
    if redis.call('HEXISTS', keys.dead_records, id) == 0 then
      queue.account('dead_bytes', message.size, 1)
    end
    message.place = reason
    bulk.add(adds, 'HSET', keys.dead_envelopes, id, envelope.pack(message))
    message.place = place
    bulk.add(adds, 'HSET', keys.dead_records, id, redis.call('HGET', keys.records, id))
    bulk.add(adds, 'ZADD', keys.dead, serial, id)
    if reason ~= envelope.DEAD or queue.rules.target then
      bulk.add(adds, 'ZADD', keys.outbox, reason == envelope.DEAD and serial or serial - PRIORITY, id)
      queue.needs_tending(clock.now)
    end
  end
  bulk.run(adds)
  places.move(messages, envelope.GONE)
  queue.tally('dead_lettered', reason == envelope.DEAD and #messages or 0)
end

function dead.mark(messages, place)
  local adds = {}
  for _, message in ipairs(messages) do
    message.place = place
    bulk.add(adds, 'HSET', keys.dead_envelopes, message.id, envelope.pack(message))
  end
  bulk.run(adds)
end

function dead.remove(messages)
  local removes = {}
  for _, message in ipairs(messages) do
    queue.account('dead_bytes', message.size, -1)
    bulk.add(removes, 'ZREM', keys.outbox, message.id)
    bulk.add(removes, 'ZREM', keys.dead, message.id)
    bulk.add(removes, 'HDEL', keys.dead_envelopes, message.id)
    bulk.add(removes, 'HDEL', keys.dead_records, message.id)
  end
  bulk.run(removes)
end

-- Makes parked messages live again, in this queue.
function dead.revive(messages)
  for _, message in ipairs(messages) do
    message.record = redis.call('HGET', keys.dead_records, message.id)
  end
  places.take_in(messages)
  dead.remove(messages)
end

-- The parked message of this id, unless it may already be in another queue.
function dead.find(id)
  local message = envelope.load(keys.dead_envelopes, { id })[1]
  return message and message.place ~= envelope.IN_TRANSIT and message or nil
end

-- Gives a message a fresh start, at the back of its group.
function dead.reset_deliveries(message)
  message.receives, message.inherited, message.first_received_at = 0, 0, 0
  message.lease, message.source, message.due_at = envelope.NO_LEASE, '', clock.now
  message.sequence = queue.next_serial()
end

-- Whether redriven or moved messages are still to leave.
function dead.has_outgoing()
  return redis.call('ZCOUNT', keys.outbox, '-inf', '(0') > 0
end

return dead
