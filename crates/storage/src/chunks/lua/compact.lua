#!lua flags=allow-oom
-- Replaces sparse chunks with smaller ones of the same ids.
--   ARGV   for each: the new manifest and chunk; or the id and '', to leave it as it is
--   Reply  1; nil if nothing is left of the queue
local compaction = require 'chunks.compaction'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local queue = require 'queues.queue'
local records = require 'chunks.records'

if not queue.counts then
  return nil
end

for at = 1, #ARGV, 2 do
  if ARGV[at + 1] == '' then
    redis.call('ZREM', keys.sparse, ARGV[at])
  else
    local manifest = manifest_layout.unpack(ARGV[at])
    local map = records.map_of(manifest.chunk)
    -- Another compactor may have been here first, with a later list.
    if map and map.location == '' and #manifest.indexes < #map.indexes then
      compaction.narrow(map, manifest)
      redis.call('HSET', map.is_kept and keys.kept_chunks or keys.chunks, map.chunk, ARGV[at + 1])
    end
  end
end
queue.save()
return 1
