-- Finds the chunks that hold records which nobody wants any more.
local clock = require 'clock'
local keys = require 'queues.keys'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local sorted = require 'sorted'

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

local function wanted_indexes(map)
  local indexes = {}
  for from, after in string.gmatch(map.marks, '()[^' .. marks.GONE .. ']+()') do
    indexes[#indexes + 1] = string.sub(map.indexes, from, after - 1)
  end
  return table.concat(indexes)
end

-- The id and the wanted indexes of each sparse chunk that is due, for the compactor.
function compaction.claim()
  local ids, claims = sorted.up_to(keys.sparse, clock.now, CHUNKS_PER_CLAIM), {}
  maps.load(ids)
  for _, id in ipairs(ids) do
    local map = maps.known[id]
    local wanted = map and wanted_indexes(map) or ''
    if wanted == '' then
      redis.call('ZREM', keys.sparse, id)
    else
      redis.call('ZADD', keys.sparse, clock.now + CLAIM, id)
      claims[#claims + 1] = { id, wanted }
    end
  end
  queue.needs_tending(math.max(clock.now, sorted.first_score(keys.sparse)))
  return claims
end

return compaction
