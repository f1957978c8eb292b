#!lua flags=allow-oom
-- Replaces sparse chunks with smaller ones of the same ids.
--   ARGV   for each: the new manifest and chunk; or the id and '', to leave it as it is
--   Reply  1; nil if nothing is left of the queue
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local records = require 'chunks.records'

if not queue.counts then
  return nil
end

-- A record that is gone never returns, so the new chunk has all that is still wanted.
local function replace(map, manifest, chunk)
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
  redis.call('HSET', map.is_kept and keys.kept_chunks or keys.chunks, map.chunk, chunk)
  redis.call('ZREM', keys.sparse, map.chunk)
end

for at = 1, #ARGV, 2 do
  if ARGV[at + 1] == '' then
    redis.call('ZREM', keys.sparse, ARGV[at])
  else
    local manifest = manifest_layout.unpack(ARGV[at])
    local map = records.map_of(manifest.chunk)
    -- Another compactor may have been here first, with a later list.
    if map and #manifest.indexes < #map.indexes then
      replace(map, manifest, ARGV[at + 1])
    end
  end
end
queue.save()
return 1
