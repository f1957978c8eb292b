#!lua flags=allow-oom
-- Removes one message, wherever it is, unless it has left through the outbox.
--   ARGV   id; the manifest of its chunk, or ''; the number of the entry from which to search the pages
--   Reply  1 if it was here, 0 if not, 2 if that takes the manifest, 3 if it may be paged out; with 3,
--          what spill/lua/lib/find_pages.lua gives; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local places = require 'queues.places'
local queue = require 'queues.queue'
local records = require 'chunks.records'
local run_members = require 'queues.run_members'

if not queue.exists then
  return nil
end

local id, manifest = ARGV[1], ARGV[2]
local chunk = string.sub(id, 1, -2)
local live, parked = envelope.load(keys.envelopes, { id })[1], dead.find(id)

-- A chunk with no map is all in one run, or all listed. Then its manifest is only in the ready list,
-- and finding it there would take a scan.
if not (live or parked or records.map_of(chunk) or run_members.search(id))
  and redis.call('HEXISTS', keys.chunks, chunk) == 1 and not maps.known[chunk] then
  if manifest == '' then
    return { 2 }
  end
  maps.uniform(manifest_layout.unpack(manifest), marks.LISTED)
end

local map, position = records.locate(id)
local mark = map and string.sub(map.marks, position, position)
if live then
  places.remove({ live })
elseif parked then
  dead.remove({ parked })
elseif mark == marks.IN_RUN then
  places.remove({ run_members.search(id) })
elseif mark == marks.LISTED then
  maps.mark(map, position, position, marks.GONE)
  queue.needs_tending(clock.now)
else
  local lead = not maps.known[chunk] and queue.counts.pages > 0 and require('spill.find_pages')(id, tonumber(ARGV[3]))
  return lead and { 3, lead } or { 0 }
end
groups.review_and_save()
return { 1 }
