-- A chunk that has held a dead letter or a leaving message is *kept*: it lies in keys of its own, so
-- that a purge can unlink all the other chunks at once. For those that are kept, the purge only
-- begins a new era, and their maps drop what it removed when they are next read.
local eras_layout = require 'layouts.eras'
local keys = require 'queues.keys'
local map_layout = require 'layouts.chunk_map'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

local counts = queue.counts

local kept = {}

-- The purge has already taken these records out of the queue's counters.
local function drop_purged(map, pattern)
  for from, after in string.gmatch(map.marks, '()' .. pattern .. '+()') do
    local bytes = maps.footprint(map, from, after - 1)
    map.wasted = map.wasted + bytes
    if map.location ~= '' then
      require('spill.spilled_maps').hold(map, -bytes)
    end
  end
  map.marks = string.gsub(map.marks, pattern, marks.GONE)
  maps.touch(map)
end

function kept.load(ids)
  for i, packed in ipairs(redis.call('HMGET', keys.kept_maps, unpack(ids))) do
    if packed then
      local eras, at = eras_layout.unpack(packed)
      local map = map_layout.unpack(packed, at)
      map.chunk, map.is_kept, maps.known[ids[i]] = ids[i], true, map
      if eras.live_era ~= counts.live_era then
        drop_purged(map, '[' .. marks.LISTED .. marks.IN_RUN .. marks.ENVELOPED .. ']')
        map.is_listed, map.is_spillable = 0, 0
      end
      if eras.dead_era ~= counts.dead_era then
        drop_purged(map, marks.DEAD)
      end
    end
  end
end

function kept.save(map)
  if map.marks ~= '' or map.is_listed == 1 then
    redis.call('HSET', keys.kept_maps, map.chunk, eras_layout.pack(counts) .. map_layout.pack(map))
  else
    redis.call('HDEL', keys.kept_maps, map.chunk)
    counts.kept = counts.kept - 1
  end
end

-- The map must also be touched.
function kept.keep(map)
  local chunk = redis.call('HGET', keys.chunks, map.chunk)
  if chunk then
    redis.call('HSET', keys.kept_chunks, map.chunk, chunk)
  end
  redis.call('HDEL', keys.chunks, map.chunk)
  redis.call('HDEL', keys.maps, map.chunk)
  local spilled_maps = map.location ~= '' and require 'spill.spilled_maps'
  if spilled_maps then
    spilled_maps.hold(map, -maps.wanted_bytes(map))
  end
  map.is_kept, counts.kept = true, counts.kept + 1
  if spilled_maps then
    spilled_maps.hold(map, maps.wanted_bytes(map))
  end
end

-- Stores a new chunk as kept, and counts in its records with one mark.
function kept.admit(manifest, chunk, mark)
  local map = maps.uniform(manifest, mark)
  redis.call('HSET', keys.kept_chunks, map.chunk, chunk)
  marks.admit(manifest, mark)
  map.is_kept, counts.kept = true, counts.kept + 1
  maps.touch(map)
end

-- Reads a step of the kept chunks after a purge, so that their maps drop what it removed.
function kept.sweep()
  maps.load(require('queues.scan')('sweep_cursor', keys.kept_maps))
end

return kept
