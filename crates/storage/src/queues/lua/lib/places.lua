-- Moves live messages between places. Apart from the short cuts in plain.lua, nothing else writes
-- their indexes, so they cannot disagree.
local bulk = require 'bulk'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

local NEW, LISTED, WAITING = envelope.NEW, envelope.LISTED, envelope.WAITING
local DELAYED, IN_FLIGHT, GONE = envelope.DELAYED, envelope.IN_FLIGHT, envelope.GONE
local fifo, add, digits = queue.rules.fifo, bulk.add, bulk.digits

local places = {
  -- A FIFO queue's delay applies to stored messages too, so their scores leave it out.
  delay_offset = fifo and queue.rules.delay or 0,
  -- The groups whose right to deliver may have changed, in order and as a set.
  touched = {},
  -- The grouped messages that this script has moved, by id.
  moved = {},
}

function places.touch(group)
  local touched = places.touched
  if not touched[group] then
    touched[group] = true
    touched[#touched + 1] = group
  end
end

local function index_of(message, place)
  if place == IN_FLIGHT then
    return keys.in_flight
  elseif place == DELAYED then
    return keys.delayed
  elseif place == WAITING then
    return message.group == '' and keys.returned or keys.grouped
  end
end

-- A FIFO message keeps its position in its group's line while it is hidden, and so blocks the rest.
local STANDS_IN_LINE = { [WAITING] = true, [IN_FLIGHT] = fifo or nil, [DELAYED] = fifo or nil }

local function regroup(message, from, to, adds, removes, busy)
  local group = message.group
  if STANDS_IN_LINE[from] ~= STANDS_IN_LINE[to] then
    local member = struct.pack('>sI6c16', group, message.sequence, message.id)
    if STANDS_IN_LINE[to] then
      add(adds, 'ZADD', keys.lines, '0', member)
    else
      add(removes, 'ZREM', keys.lines, member)
    end
  end
  if (from == IN_FLIGHT) ~= (to == IN_FLIGHT) then
    if not busy[group] then
      busy[#busy + 1] = group
    end
    busy[group] = (busy[group] or 0) + (to == IN_FLIGHT and 1 or -1)
  end
  places.moved[message.id] = message
  places.touch(group)
end

-- `changes` lists groups, and holds for each the change in its messages in flight.
local function count_busy(changes, adds, removes)
  local counts = redis.call('HMGET', keys.busy, unpack(changes))
  for i, group in ipairs(changes) do
    local count = (counts[i] or 0) + changes[group]
    if count == 0 then
      add(removes, 'HDEL', keys.busy, group)
    else
      add(adds, 'HSET', keys.busy, group, digits(count))
    end
  end
end

-- Returns the envelope, if the place needs one.
local function enter(message, place, adds)
  local score = message.due_at
  if place == IN_FLIGHT then
    score = math.min(message.hidden_until, queue.expires_at(message))
    queue.needs_tending(score)
  elseif place == DELAYED then
    score = message.hidden_until - places.delay_offset
    queue.needs_tending(message.hidden_until)
  else
    queue.needs_tending(queue.expires_at(message))
    queue.wakes = queue.wakes + (fifo and 0 or 1)
  end

  if place == LISTED then
    add(adds, 'RPUSH', keys.ready, envelope.pack_ticket(message))
    return nil
  end
  local packed = envelope.pack(message)
  add(adds, 'HSET', keys.envelopes, message.id, packed)
  add(adds, 'ZADD', index_of(message, place), digits(score), message.id)
  return packed
end

-- Takes each message from the place that it names to `to`; GONE removes its record too. Returns
-- their new envelopes.
-- Tickets can only leave from the head of the list, so a script must move a prefix of them.
function places.move(messages, to)
  if #messages == 0 then
    return messages
  end
  local adds, removes, busy, tickets, envelopes = {}, {}, {}, 0, {}
  for i = 1, #messages do
    local message = messages[i]
    local from, id = message.place, message.id
    message.place = to
    if from == NEW or (to == GONE and not message.is_orphan) then
      queue.account('live_bytes', message.size, from == NEW and 1 or -1)
    end
    if to == GONE then
      add(removes, 'HDEL', keys.records, id)
      if message.source ~= '' then
        add(removes, 'ZREM', keys.foreign_dead, id)
      end
    else
      envelopes[i] = enter(message, to, adds)
    end

    if from == LISTED then
      tickets = tickets + 1
    elseif from ~= NEW and from ~= to then
      add(removes, 'ZREM', index_of(message, from), id)
      if to == GONE or to == LISTED then
        add(removes, 'HDEL', keys.envelopes, id)
      end
    end
    if message.group ~= '' then
      regroup(message, from, to, adds, removes, busy)
    end
  end

  if #busy > 0 then
    count_busy(busy, adds, removes)
  end
  bulk.run(adds)
  bulk.run(removes)
  if tickets > 0 then
    redis.call('LTRIM', keys.ready, tickets, -1)
  end
  return envelopes
end

-- Makes messages ready. Only those with no history get a ticket: a ticket cannot be found by id.
function places.make_ready(messages)
  local listed, waiting = {}, {}
  for _, message in ipairs(messages) do
    local plain = message.group == '' and message.receives == 0 and message.source == ''
    table.insert(plain and listed or waiting, message)
  end
  places.move(listed, LISTED)
  places.move(waiting, WAITING)
end

-- Takes in messages that have been in a queue before, each with its record.
function places.take_in(messages)
  local adds = {}
  for _, message in ipairs(messages) do
    message.place, message.bound_for = NEW, ''
    add(adds, 'HSET', keys.records, message.id, message.record)
    if message.source ~= '' then
      add(adds, 'ZADD', keys.foreign_dead, queue.next_serial(), message.id)
    end
  end
  bulk.run(adds)
  places.move(messages, WAITING)
end

return places
