-- Moves single live messages between places. Nothing else writes their indexes, so those cannot
-- disagree.
local bulk = require 'bulk'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local records = require 'chunks.records'

local WAITING, DELAYED, IN_FLIGHT, NOWHERE = envelope.WAITING, envelope.DELAYED, envelope.IN_FLIGHT, envelope.NOWHERE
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

-- Returns the envelope.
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

  local packed = envelope.pack(message)
  add(adds, 'HSET', keys.envelopes, message.id, packed)
  add(adds, 'ZADD', index_of(message, place), digits(score), message.id)
  return packed
end

-- `mark` is what the chunks' maps are to say of the messages.
local function move(messages, to, mark)
  local adds, removes, busy, envelopes, remarked, left_runs = {}, {}, {}, {}, {}, {}
  for i = 1, #messages do
    local message = messages[i]
    local from, id = message.place, message.id
    local index = index_of(message, from)
    message.place = to
    if to ~= NOWHERE then
      envelopes[i] = enter(message, to, adds)
    elseif index then
      add(removes, 'HDEL', keys.envelopes, id)
      if message.source ~= '' then
        add(removes, 'ZREM', keys.foreign_dead, id)
      end
    end

    if index and from ~= to then
      add(removes, 'ZREM', index, id)
    elseif from == envelope.IN_RUN then
      left_runs[#left_runs + 1] = message.run ~= left_runs[#left_runs] and message.run or nil
    end
    if to == NOWHERE or not index then
      remarked[#remarked + 1] = message
    end
    if message.group ~= '' then
      regroup(message, from, to, adds, removes, busy)
    end
  end

  queue.count_indexes = require 'queues.index_bytes'
  if #busy > 0 then
    count_busy(busy, adds, removes)
  end
  bulk.run(adds)
  records.mark(remarked, mark)
  bulk.run(removes)
  for _, run in ipairs(left_runs) do
    require('queues.runs').review(run)
  end
  return envelopes
end

-- Takes each message from the place that it names to WAITING, DELAYED or IN_FLIGHT. Returns their
-- new envelopes.
function places.move(messages, to)
  return #messages > 0 and move(messages, to, marks.ENVELOPED) or messages
end

-- Takes messages out of every live place. Their records go too, unless `mark` says who holds them.
function places.remove(messages, mark)
  if #messages > 0 then
    move(messages, NOWHERE, mark or marks.GONE)
  end
end

-- Makes ready messages that were dead, leaving, or in another queue.
function places.take_in(messages)
  local adds = {}
  for _, message in ipairs(messages) do
    if message.source ~= '' then
      add(adds, 'ZADD', keys.foreign_dead, queue.next_serial(), message.id)
    end
  end
  bulk.run(adds)
  places.move(messages, WAITING)
end

return places
