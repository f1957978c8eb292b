-- The dead letters that a queue holds. Those for its target wait here, in sight, until a mover has
-- found that target.
local bulk = require 'bulk'
local clock = require 'clock'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local marks = require 'chunks.marks'
local places = require 'queues.places'
local queue = require 'queues.queue'
local records = require 'chunks.records'

local dead = {}

-- Enters messages that are marked as dead in the indexes. `ranks` has the score of each, by id.
function dead.index(messages, ranks, are_for_target)
  local adds = {}
  for _, message in ipairs(messages) do
    bulk.add(adds, 'HSET', keys.dead_envelopes, message.id, envelope.pack(message))
    bulk.add(adds, 'ZADD', keys.dead, ranks[message.id], message.id)
    if are_for_target then
      bulk.add(adds, 'ZADD', keys.forwarding, ranks[message.id], message.id)
      queue.needs_tending(clock.now)
    end
  end
  bulk.run(adds)
end

function dead.ranks_of(messages)
  local ranks = {}
  for _, message in ipairs(messages) do
    ranks[message.id] = redis.call('ZSCORE', keys.dead, message.id)
  end
  return ranks
end

function dead.unindex(messages)
  local removes = {}
  for _, message in ipairs(messages) do
    bulk.add(removes, 'ZREM', keys.forwarding, message.id)
    bulk.add(removes, 'ZREM', keys.dead, message.id)
    bulk.add(removes, 'HDEL', keys.dead_envelopes, message.id)
  end
  bulk.run(removes)
end

local function set_aside(messages, total, are_for_target)
  local ranks = {}
  for _, message in ipairs(messages) do
    ranks[message.id] = queue.next_serial()
  end
  places.remove(messages, marks.DEAD)
  dead.index(messages, ranks, are_for_target)
  queue.counts[total] = queue.counts[total] + #messages
end

-- For live messages that have had all their deliveries.
function dead.park(messages)
  set_aside(messages, 'dead_lettered', queue.rules.target ~= nil)
end

-- For live messages whose records cannot be read. A target could do nothing with them.
function dead.park_damaged(messages)
  set_aside(messages, 'damaged', false)
end

function dead.remove(messages)
  records.mark(messages, marks.GONE)
  dead.unindex(messages)
end

-- Makes dead letters live again, in this queue.
function dead.revive(messages)
  places.take_in(messages)
  dead.unindex(messages)
end

function dead.find(id)
  return envelope.load(keys.dead_envelopes, { id })[1]
end

-- The next step's worth of those that are for the target.
function dead.next_to_forward()
  return (envelope.load(keys.dead_envelopes, redis.call('ZRANGE', keys.forwarding, 0, queue.STEP - 1)))
end

-- Gives a message a fresh start, at the back of its group.
function dead.reset_deliveries(message)
  message.receives, message.inherited, message.first_received_at = 0, 0, 0
  message.lease, message.source, message.due_at = envelope.NO_LEASE, '', clock.now
  message.sequence = queue.next_serial()
end

return dead
