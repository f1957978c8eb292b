-- Keeps count of the chunks whose bytes are in a spill object and whose maps are in memory. Such a
-- map has a `location`.
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local objects = require 'spill.objects'
local queue = require 'queues.queue'

local COUNTERS = { [marks.DEAD] = 'dead_spilled', [marks.LEAVING] = 'outbox_spilled' }

local spilled_maps = {}

function spilled_maps.object_of(map)
  return string.sub(map.location, 1, 8)
end

local function count(mark, size)
  if mark ~= marks.GONE then
    local counter = COUNTERS[mark] or 'live_spilled'
    queue.counts[counter] = queue.counts[counter] + size
  end
end

-- Adds to what the chunk's object holds for it. The counted bytes may be negative.
function spilled_maps.hold(map, bytes)
  objects.add(spilled_maps.object_of(map), map.is_kept and 'kept' or 'mapped', bytes)
end

-- For records that are about to get a new mark.
function spilled_maps.mark(map, from, to, mark)
  local size = maps.size(map, from, to)
  count(string.sub(map.marks, from, from), -size)
  count(mark, size)
  if mark == marks.GONE then
    spilled_maps.hold(map, -maps.footprint(map, from, to))
  end
end

-- The page at `location` must have every record that is not gone.
function spilled_maps.relocate(map, location)
  if map.location ~= '' then
    spilled_maps.hold(map, -maps.wanted_bytes(map))
  else
    local from = 1
    while from <= #map.marks do
      local mark = string.sub(map.marks, from, from)
      local after = string.find(map.marks, '[^' .. mark .. ']', from) or #map.marks + 1
      count(mark, maps.size(map, from, after - 1))
      from = after
    end
  end
  map.location = location
  spilled_maps.hold(map, maps.wanted_bytes(map))
  maps.touch(map)
end

return spilled_maps
