-- The records of a chunk that are not gone.
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'

local wanted = {}

function wanted.manifest(map)
  if not string.find(map.marks, marks.GONE, 1, true) then
    return map
  end
  local indexes, ends, size = {}, {}, 0
  for position in string.gmatch(map.marks, '()[^' .. marks.GONE .. ']') do
    size = size + maps.size(map, position, position)
    indexes[#indexes + 1], ends[#ends + 1] = string.sub(map.indexes, position, position), struct.pack('>I4', size)
  end
  return { chunk = map.chunk, indexes = table.concat(indexes), ends = table.concat(ends) }
end

-- Takes entries up to a number of them and of counted bytes, but at least one, and narrows each to its
-- wanted records. `read(skipped, count)` gives the next few, with their maps loaded.
function wanted.fill_page(most_entries, most_bytes, read)
  local entries, bytes, count = {}, 0, 8
  repeat
    count = math.min(2 * count, most_entries - #entries)
    local step = read(#entries, count)
    for _, entry in ipairs(step) do
      local manifest = maps.known[entry.chunk] and wanted.manifest(maps.known[entry.chunk]) or entry
      entry.indexes, entry.ends = manifest.indexes, manifest.ends
      bytes = bytes + (entry.indexes ~= '' and marks.size_of(entry) + #entry.indexes * marks.OVERHEAD or 0)
      if bytes > most_bytes and #entries > 0 then
        return entries
      end
      entries[#entries + 1] = entry
    end
  until #step < count or #entries == most_entries
  return entries
end

return wanted
