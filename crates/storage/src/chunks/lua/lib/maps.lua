-- The maps of a queue's chunks. A script changes them in memory, and they are written when it
-- saves, which is also when a chunk goes with its last message.
--
-- A record has an *index*, which is part of its address, and a *position* in the map, from 1.
local bulk = require 'bulk'
local keys = require 'queues.keys'
local layout = require 'layouts.chunk_map'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

-- A chunk is compacted once half of its counted bytes, and at least this many, are of no use.
local LEAST_WASTE = 512
local MAPS_PER_WRITE = 1000
local HAS_ENVELOPE = '[' .. marks.ENVELOPED .. marks.DEAD .. marks.LEAVING .. ']'

local maps = {
  -- By chunk id, the maps that this script has asked for; false where the store has none.
  known = {},
  changed = {},
}

function maps.touch(map)
  if not map.is_changed then
    map.is_changed, maps.changed[#maps.changed + 1] = true, map
    queue.count_indexes = require 'queues.index_bytes'
  end
end

-- The bytes of the records from one position to another.
function maps.size(map, from, to)
  local before = from > 1 and struct.unpack('>I4', map.ends, 4 * from - 7) or 0
  return struct.unpack('>I4', map.ends, 4 * to - 3) - before
end

-- What the same records count as.
function maps.footprint(map, from, to)
  return maps.size(map, from, to) + (to - from + 1) * marks.OVERHEAD
end

-- What the records that are not gone count as.
function maps.wanted_bytes(map)
  return map.marks ~= '' and maps.footprint(map, 1, #map.marks) - map.wasted or 0
end

-- Makes these chunks' maps known, with one read for them all.
function maps.load(ids)
  local known, unread = maps.known, {}
  for i = 1, #ids do
    if known[ids[i]] == nil then
      known[ids[i]], unread[#unread + 1] = false, ids[i]
    end
  end
  if #unread == 0 then
    return
  end
  local found = redis.call('HMGET', keys.maps, unpack(unread))
  for i = 1, #unread do
    if found[i] then
      local map = layout.unpack(found[i])
      map.chunk, known[unread[i]] = unread[i], map
    end
  end
  if queue.counts.kept > 0 then
    require('chunks.kept').load(unread)
  end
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
    is_spillable = 0,
    location = '',
    is_changed = false,
  }
  maps.known[map.chunk] = map
  return map
end

-- The first position whose index is at least `index`.
function maps.position(map, index)
  local position = math.min(index, #map.indexes) + 1
  while position > 1 and string.byte(map.indexes, position - 1) >= index do
    position = position - 1
  end
  return position
end

-- The records from one position to another must all have the same mark.
function maps.mark(map, from, to, mark)
  local count, bytes = to - from + 1, maps.footprint(map, from, to)
  marks.count(string.sub(map.marks, from, from), -count, -bytes)
  marks.count(mark, count, bytes)
  if map.location ~= '' then
    require('spill.spilled_maps').mark(map, from, to, mark)
  end
  map.marks = string.sub(map.marks, 1, from - 1) .. string.rep(mark, count) .. string.sub(map.marks, to + 1)
  if mark == marks.GONE then
    map.wasted = map.wasted + bytes
  end
  maps.touch(map)
end

local function free(map, writes)
  if map.location == '' then
    bulk.add(writes, 'HDEL', map.is_kept and keys.kept_chunks or keys.chunks, map.chunk)
  end
  if map.is_sparse == 1 then
    bulk.add(writes, 'ZREM', keys.sparse, map.chunk)
  end
  if map.is_spillable == 1 then
    bulk.add(writes, 'ZREM', keys.spillable, map.chunk)
  end
  map.indexes, map.ends, map.marks, map.location, map.is_sparse, map.is_spillable = '', '', '', '', 0, 0
  queue.freed[#queue.freed + 1] = map.chunk
end

local function save(map, adds, removes)
  if not string.find(map.marks, '[^.]') then
    free(map, removes)
  elseif map.is_sparse == 0 and map.wasted >= LEAST_WASTE and map.wasted >= maps.wanted_bytes(map) then
    require('chunks.compaction').schedule(map)
  end
  if map.is_spillable == 0 and map.location == '' and string.find(map.marks, HAS_ENVELOPE) then
    map.is_spillable = 1
    bulk.add(adds, 'ZADD', keys.spillable, bulk.digits(require('clock').now), map.chunk)
  end

  map.is_changed = false
  if map.is_kept then
    require('chunks.kept').save(map)
  elseif map.marks ~= '' or map.is_listed == 1 then
    bulk.add(adds, 'HSET', keys.maps, map.chunk, layout.pack(map))
  else
    bulk.add(removes, 'HDEL', keys.maps, map.chunk)
  end
end

queue.savers[#queue.savers + 1] = function()
  for from = 1, #maps.changed, MAPS_PER_WRITE do
    local adds, removes = {}, {}
    for i = from, math.min(from + MAPS_PER_WRITE - 1, #maps.changed) do
      save(maps.changed[i], adds, removes)
    end
    bulk.run(adds)
    bulk.run(removes)
  end
end

return maps
