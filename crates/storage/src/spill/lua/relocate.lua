#!lua flags=allow-oom
-- Points the maps of some chunks at the page that has them now, and frees the chunks' earlier place.
--   ARGV   the page's location; the object that the chunks were read from, or '' for memory; their ids
--   Reply  1; nil if the new object is given up
local keys = require 'queues.keys'
local maps = require 'chunks.maps'
local objects = require 'spill.objects'
local queue = require 'queues.queue'
local spilled_maps = require 'spill.spilled_maps'

local location, source, ids = ARGV[1], ARGV[2], { unpack(ARGV, 3) }

if not (queue.counts and objects.find_written(spilled_maps.object_of({ location = location }))) then
  return nil
end

local moved = {}
maps.load(ids)
for _, id in ipairs(ids) do
  local map = maps.known[id]
  if map and spilled_maps.object_of(map) == source and maps.wanted_bytes(map) > 0 then
    spilled_maps.relocate(map, location)
    map.is_spillable, moved[#moved + 1] = 0, id
  end
end
queue.save()
if source == '' and #moved > 0 then
  redis.call('HDEL', keys.chunks, unpack(moved))
  redis.call('HDEL', keys.kept_chunks, unpack(moved))
  redis.call('ZREM', keys.spillable, unpack(moved))
end
return 1
