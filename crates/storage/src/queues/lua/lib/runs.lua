-- Runs: spans that are in flight. A run's members are the records in its range that the chunk's map
-- still marks as in a run. Anything but a delete takes a member out, and gives it an envelope.
local bulk = require 'bulk'
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.run'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

local char, sub = string.char, string.sub

local runs = { MOST_MEMBERS = 256 }

-- Adds to `adds` the commands that store the new run. Returns it packed, and its members' indexes.
function runs.start(span, lease, hidden_until, adds)
  local entry, map, from, to = span.entry, span.entry.map, span.from, span.from + span.count - 1
  local first = string.byte(map.indexes, from)
  local name, ends_at = map.chunk .. char(first), math.min(hidden_until, queue.expires_at(entry))
  local packed = layout.pack({
    chunk = map.chunk,
    first = first,
    last = string.byte(map.indexes, to),
    lease = sub(lease, 1, -2) .. char(first),
    sent_at = entry.sent_at,
    due_at = entry.due_at,
    received_at = clock.now,
    hidden_until = hidden_until,
  })
  bulk.add(adds, 'HSET', keys.runs, name, packed)
  bulk.add(adds, 'ZADD', keys.run_ends, bulk.digits(ends_at), name)
  maps.mark(map, from, to, marks.IN_RUN)
  queue.needs_tending(ends_at)
  return packed, sub(map.indexes, from, to)
end

-- The runs that exist of `names`, by name, each with its chunk's `map`.
function runs.load(names)
  local by_name, chunks = {}, {}
  if #names > 0 then
    for i, packed in ipairs(redis.call('HMGET', keys.runs, unpack(names))) do
      if packed and not by_name[names[i]] then
        local run = layout.unpack(packed)
        run.name, by_name[names[i]], chunks[#chunks + 1] = names[i], run, run.chunk
      end
    end
    maps.load(chunks)
    for _, run in pairs(by_name) do
      run.map = maps.find(run.chunk)
    end
  end
  return by_name
end

-- The name of the run that a lease on a chunk's message would belong to.
function runs.name_of(chunk, lease)
  return chunk .. sub(lease, -1)
end

-- The run of a message that is marked as in one.
function runs.holding(id)
  local names, index = {}, string.byte(id, -1)
  for first = 0, index do
    names[first + 1] = sub(id, 1, -2) .. char(first)
  end
  for _, run in pairs(runs.load(names)) do
    if run.last >= index then
      return run
    end
  end
end

-- The position of a run's first member from `position` on.
local function next_member(run, position)
  position = string.find(run.map.marks, marks.IN_RUN, position or maps.position(run.map, run.first), true)
  return position and string.byte(run.map.indexes, position) <= run.last and position or nil
end

local function message_at(run, position)
  local envelope = require 'queues.envelope'
  local message = envelope.listed(run.map, position, run.sent_at, run.due_at)
  message.place, message.run, message.lease, message.receives = envelope.IN_RUN, run, run.lease, 1
  message.first_received_at, message.received_at = run.received_at, run.received_at
  message.hidden_until = run.hidden_until
  return message
end

-- The message of this index, if it is still a member.
function runs.member(run, index)
  local position = maps.position(run.map, index)
  local is_member = index >= run.first and string.byte(run.map.indexes, position) == index
    and next_member(run, position) == position
  return is_member and message_at(run, position) or nil
end

-- The members of the runs of these names, in order, stopping at the first run that makes `enough`.
function runs.members(names, enough)
  local by_name, messages = runs.load(names), {}
  for _, name in ipairs(names) do
    local run = by_name[name]
    local position = #messages < enough and next_member(run)
    while position do
      messages[#messages + 1] = message_at(run, position)
      position = next_member(run, position + 1)
    end
  end
  return messages
end

-- Deletes `count` neighbours, if all of them are members.
function runs.delete(run, first, count)
  local map, last = run.map, first + count - 1
  local from = maps.position(map, first)
  local to = from + count - 1
  local are_members = first >= run.first and last <= run.last and string.byte(map.indexes, to) == last
    and sub(map.marks, from, to) == string.rep(marks.IN_RUN, count)
  if are_members then
    maps.mark(map, from, to, marks.GONE)
  end
  return are_members
end

-- Removes those of these runs that have no member left.
function runs.close_empty(candidates)
  local names = {}
  for _, run in ipairs(candidates) do
    if not run.is_closed and not next_member(run) then
      run.is_closed, names[#names + 1] = true, run.name
    end
  end
  if #names > 0 then
    redis.call('HDEL', keys.runs, unpack(names))
    redis.call('ZREM', keys.run_ends, unpack(names))
  end
end

return runs
