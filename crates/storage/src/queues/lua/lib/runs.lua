-- Runs: spans that are in flight. A run's members are the records in its range that the chunk's map
-- still marks as in a run. A run's name is the id of its first message.
local keys = require 'queues.keys'
local layout = require 'layouts.run'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local new_run = require 'queues.new_run'
local queue = require 'queues.queue'

local runs = {}

-- Leases `count` listed messages of an entry. Returns the run, packed, and its members' indexes.
function runs.start(entry, from, count, token, hidden_until)
  local indexes = string.sub(entry.map.indexes, from, from + count - 1)
  local name, packed, ends_at = new_run(entry, indexes, false, token, hidden_until)
  redis.call('HSET', keys.runs, name, packed)
  redis.call('ZADD', keys.run_ends, ends_at, name)
  maps.mark(entry.map, from, from + count - 1, marks.IN_RUN)
  return packed, indexes
end

-- For each name, the run with its chunk's `map`, or false.
function runs.load(names)
  local found, chunks = redis.call('HMGET', keys.runs, unpack(names)), {}
  for i = 1, #found do
    chunks[#chunks + 1] = found[i] and string.sub(names[i], 1, -2) or nil
  end
  maps.load(chunks)
  for i = 1, #found do
    if found[i] then
      local run = layout.unpack(found[i])
      run.chunk = string.sub(run.name, 1, -2)
      run.map, found[i] = maps.known[run.chunk] or maps.uniform(run, marks.IN_RUN), run
    end
  end
  return found
end

-- The position of a run's first member, or of the first from `position` on.
function runs.next_member(run, position)
  local map = run.map
  position = string.find(map.marks, marks.IN_RUN, position or maps.position(map, string.byte(run.name, -1)), true)
  return position and string.byte(map.indexes, position) <= run.last and position or nil
end

-- For a run that has lost members, and whose chunk therefore has a map.
function runs.review(run)
  if not runs.next_member(run) then
    redis.call('HDEL', keys.runs, run.name)
    redis.call('ZREM', keys.run_ends, run.name)
  elseif run.indexes ~= '' then
    run.indexes, run.ends = '', ''
    redis.call('HSET', keys.runs, run.name, layout.pack(run))
  end
end

-- Gives each range of receipts the `run` of its lease, if there is one.
function runs.attach(ranges, names)
  for i, run in ipairs(queue.counts.in_runs > 0 and #names > 0 and runs.load(names) or {}) do
    local range = ranges[i]
    range.run = run and run.lease == range.lease and range.generation == queue.generation and run
  end
end

-- Deletes the messages of a range that has a run, if all of them are still members.
function runs.delete(range)
  local map, first = range.run.map, string.byte(range.first, -1)
  local from = maps.position(map, first)
  local to, last = from + range.count - 1, first + range.count - 1
  local are_members = last <= range.run.last and string.byte(map.indexes, to) == last
    and string.sub(map.marks, from, to) == string.rep(marks.IN_RUN, range.count)
  if are_members then
    maps.mark(map, from, to, marks.GONE)
    runs.review(range.run)
    queue.counts.deleted = queue.counts.deleted + range.count
  end
  return are_members
end

return runs
