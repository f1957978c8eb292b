-- The maps of a queue's chunks. A script changes them in memory, and they are written when it
-- saves, which is also when a chunk goes with its last message.
--
-- A record has an *index*, which is part of its address, and a *position* in the map, from 1.
--
-- A chunk that has held a dead letter or a leaving message is *kept*: it lies in keys of its own,
-- so that a purge can unlink all the others at once. The purge only begins a new era for those
-- that are kept, and their maps drop what it removed when they are next read.
local bulk = require 'bulk'
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.chunk_map'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

-- Most chunks empty by themselves in this time, and so are never compacted.
local COMPACTION_DELAY = 3000
local LEAST_WASTE = 512

local counts, sub = queue.counts, string.sub

local maps = {
  -- The ids of the chunks that this script removed.
  freed = {},
}

-- By chunk id; false where the store has no map.
local known = {}
local changed = {}

function maps.touch(map)
  if not map.is_changed then
    map.is_changed, changed[#changed + 1] = true, map
  end
end

-- The bytes of the records from one position to another.
function maps.size(map, from, to)
  local before = from > 1 and struct.unpack('>I4', map.ends, 4 * from - 7) or 0
  return struct.unpack('>I4', map.ends, 4 * to - 3) - before
end

local function footprint(map, from, to)
  return marks.footprint(to - from + 1, maps.size(map, from, to))
end

-- The purge has already taken these records out of the queue's counters.
local function drop_purged(map, pattern)
  for from, after in string.gmatch(map.marks, '()' .. pattern .. '+()') do
    map.wasted = map.wasted + footprint(map, from, after - 1)
  end
  map.marks = string.gsub(map.marks, pattern, marks.GONE)
  maps.touch(map)
end

local function catch_up(map)
  if map.live_era ~= counts.live_era then
    drop_purged(map, '[' .. marks.LISTED .. marks.IN_RUN .. marks.ENVELOPED .. ']')
    map.live_era, map.is_listed = counts.live_era, 0
  end
  if map.dead_era ~= counts.dead_era then
    drop_purged(map, marks.DEAD)
    map.dead_era = counts.dead_era
  end
end

-- Reads the maps of these chunks together, unless this script already has.
function maps.load(ids)
  local unread = {}
  for i = 1, #ids do
    if known[ids[i]] == nil then
      known[ids[i]], unread[#unread + 1] = false, ids[i]
    end
  end
  if #unread == 0 then
    return
  end
  local live = redis.call('HMGET', keys.maps, unpack(unread))
  local kept = counts.kept > 0 and redis.call('HMGET', keys.kept_maps, unpack(unread))
  for i = 1, #unread do
    local packed = live[i] or (kept and kept[i])
    if packed then
      local map = layout.unpack(packed)
      map.chunk, map.is_kept, known[unread[i]] = unread[i], not live[i], map
      if map.is_kept then
        catch_up(map)
      end
    end
  end
end

function maps.find(id)
  if known[id] == nil then
    maps.load({ id })
  end
  return known[id]
end

-- The map of a chunk whose records all have one mark. It is stored only if it is touched.
function maps.uniform(manifest, mark)
  local map = {
    chunk = manifest.chunk,
    indexes = manifest.indexes,
    ends = manifest.ends,
    marks = string.rep(mark, #manifest.indexes),
    wasted = 0,
    is_listed = mark == marks.LISTED and 1 or 0,
    is_sparse = 0,
    live_era = 0,
    dead_era = 0,
  }
  known[map.chunk] = map
  return map
end

-- Counts in a chunk that has just been written.
function maps.admit(manifest, mark)
  local map = maps.uniform(manifest, mark)
  marks.count(mark, #map.marks, footprint(map, 1, #map.marks))
  if mark ~= marks.LISTED then
    maps.touch(map)
  end
  return map
end

-- The first position whose index is at least `index`.
function maps.position(map, index)
  if string.byte(map.indexes, index + 1) == index then
    return index + 1
  end
  local position = math.min(index, #map.indexes) + 1
  while position > 1 and string.byte(map.indexes, position - 1) >= index do
    position = position - 1
  end
  return position
end

-- The map and position of an address, if a map has it.
function maps.locate(address)
  local map = maps.find(sub(address, 1, -2))
  local position = map and string.find(map.indexes, sub(address, -1), 1, true)
  return position and map, position
end

-- The records from one position to another must all have the same mark.
function maps.mark(map, from, to, mark)
  local count, bytes = to - from + 1, footprint(map, from, to)
  marks.count(sub(map.marks, from, from), -count, -bytes)
  marks.count(mark, count, bytes)
  map.marks = sub(map.marks, 1, from - 1) .. string.rep(mark, count) .. sub(map.marks, to + 1)
  if mark == marks.GONE then
    map.wasted = map.wasted + bytes
  end
  maps.touch(map)
end

local function keep(map)
  local chunk = redis.call('HGET', keys.chunks, map.chunk)
  if chunk then
    redis.call('HSET', keys.kept_chunks, map.chunk, chunk)
  end
  redis.call('HDEL', keys.chunks, map.chunk)
  redis.call('HDEL', keys.maps, map.chunk)
  map.is_kept, map.live_era, map.dead_era = true, counts.live_era, counts.dead_era
  counts.kept = counts.kept + 1
end

function maps.mark_messages(messages, mark)
  local ids, must_keep = {}, mark == marks.DEAD or mark == marks.LEAVING
  for i = 1, #messages do
    ids[i] = sub(messages[i].address, 1, -2)
  end
  maps.load(ids)
  local i = 1
  while i <= #messages do
    local map, from = maps.locate(messages[i].address)
    local to, was = from, sub(map.marks, from, from)
    -- Neighbours are marked together.
    while ids[i + 1] == ids[i]
      and string.byte(messages[i + 1].address, -1) == string.byte(map.indexes, to + 1)
      and sub(map.marks, to + 1, to + 1) == was do
      i, to = i + 1, to + 1
    end
    if must_keep and not map.is_kept then
      keep(map)
    end
    maps.mark(map, from, to, mark)
    i = i + 1
  end
end

-- Whether this script may still set a message aside, which may mean copying its whole chunk.
function maps.afford_to_keep(message)
  local map = maps.locate(message.address)
  local is_paid_for = map.is_kept or map.is_paid_for
  map.is_paid_for = queue.afford(is_paid_for and message.size or maps.size(map, 1, #map.marks))
  return map.is_paid_for
end

local function free(map, removes)
  bulk.add(removes, 'HDEL', map.is_kept and keys.kept_chunks or keys.chunks, map.chunk)
  if map.is_sparse == 1 then
    bulk.add(removes, 'ZREM', keys.sparse, map.chunk)
  end
  map.indexes, map.ends, map.marks, map.is_sparse = '', '', '', 0
  maps.freed[#maps.freed + 1] = map.chunk
end

local function save(map, adds, removes)
  if not string.find(map.marks, '[^.]') then
    free(map, removes)
  elseif map.is_sparse == 0 and map.wasted >= LEAST_WASTE and 2 * map.wasted >= footprint(map, 1, #map.marks) then
    map.is_sparse = 1
    bulk.add(adds, 'ZADD', keys.sparse, bulk.digits(clock.now + COMPACTION_DELAY), map.chunk)
    queue.needs_tending(clock.now + COMPACTION_DELAY)
  end

  local hash = map.is_kept and keys.kept_maps or keys.maps
  if map.marks ~= '' or map.is_listed == 1 then
    bulk.add(adds, 'HSET', hash, map.chunk, layout.pack(map))
  else
    bulk.add(removes, 'HDEL', hash, map.chunk)
    counts.kept, known[map.chunk] = counts.kept - (map.is_kept and 1 or 0), false
  end
  map.is_changed = false
end

queue.before_saving(function()
  local adds, removes = {}, {}
  for i = 1, #changed do
    save(changed[i], adds, removes)
  end
  bulk.run(adds)
  bulk.run(removes)
  changed = {}
end)

return maps
