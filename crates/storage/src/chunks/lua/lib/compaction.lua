-- Finds the chunks that hold records which nobody wants any more.
local clock = require 'clock'
local keys = require 'queues.keys'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local sorted = require 'sorted'
local wanted = require 'chunks.wanted'

-- Most chunks empty by themselves in this time, and so are never compacted.
local DELAY = 3000
local CHUNKS_PER_CLAIM = 32
-- If the server that claimed a chunk stops, another takes it after this long.
local CLAIM = 5000

local compaction = {}

function compaction.schedule(map)
  map.is_sparse = 1
  redis.call('ZADD', keys.sparse, clock.now + DELAY, map.chunk)
  queue.needs_tending(clock.now + DELAY)
end

-- Narrows a map to the records of a manifest. A record that is gone never returns, so a manifest of
-- those that were once wanted has all that still are.
function compaction.narrow(map, manifest)
  local old, new_marks = { indexes = map.indexes, marks = map.marks }, {}
  map.indexes, map.ends, map.wasted = manifest.indexes, manifest.ends, 0
  for position = 1, #map.indexes do
    local was = string.find(old.indexes, string.sub(map.indexes, position, position), 1, true)
    new_marks[position] = string.sub(old.marks, was, was)
    if new_marks[position] == marks.GONE then
      map.wasted = map.wasted + maps.footprint(map, position, position)
    end
  end
  map.marks, map.is_sparse = table.concat(new_marks), 0
  maps.touch(map)
  redis.call('ZREM', keys.sparse, map.chunk)
end

-- The id and the wanted indexes of each sparse chunk that is due, for the compactor. A spilled
-- chunk only gets a smaller map here, and shrinks when its object is rewritten.
function compaction.claim()
  local ids, claims = sorted.up_to(keys.sparse, clock.now, CHUNKS_PER_CLAIM), {}
  maps.load(ids)
  for _, id in ipairs(ids) do
    local map = maps.known[id]
    local manifest = map and wanted.manifest(map)
    if not map or manifest.indexes == '' then
      redis.call('ZREM', keys.sparse, id)
    elseif map.location ~= '' then
      compaction.narrow(map, manifest)
    else
      redis.call('ZADD', keys.sparse, clock.now + CLAIM, id)
      claims[#claims + 1] = { id, manifest.indexes }
    end
  end
  queue.needs_tending(math.max(clock.now, sorted.first_score(keys.sparse)))
  return claims
end

return compaction
