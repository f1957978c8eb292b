#!lua flags=no-writes
-- Says what is still wanted of some chunks that were written to an object.
--   ARGV   the object's id, then the chunks'
--   Reply  the manifests of the wanted records, packed; nil if nothing is left of the queue
local layout = require 'layouts.manifest'
local maps = require 'chunks.maps'
local queue = require 'queues.queue'
local spilled_maps = require 'spill.spilled_maps'
local wanted = require 'chunks.wanted'

if not queue.counts then
  return nil
end

local ids, manifests = { unpack(ARGV, 2) }, {}
maps.load(ids)
for _, id in ipairs(ids) do
  local map = maps.known[id]
  if map and spilled_maps.object_of(map) == ARGV[1] and maps.wanted_bytes(map) > 0 then
    manifests[#manifests + 1] = layout.pack(wanted.manifest(map))
  end
end
return table.concat(manifests)
