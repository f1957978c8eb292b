-- Finds one message by its id, unless it has left through the outbox. What it gives is read by lookup.rs.
--   ARGV   id; the manifest of its chunk, or ''; the number of the entry from which to search the pages
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local records = require 'chunks.records'
local run_members = require 'queues.run_members'

local id, manifest, from_entry = ARGV[1], ARGV[2], tonumber(ARGV[3])
local chunk = string.sub(id, 1, -2)

local locate = { ABSENT = 0, FOUND = 1, NEEDS_MANIFEST = 2, MAY_BE_PAGED_OUT = 3 }

-- Gives a table with the message as `live` or `dead`, or else with its `map` and `position` if it is listed.
-- Otherwise it gives nil and the script's reply, which may have what spill/lua/lib/find_pages.lua found.
function locate.find()
  local live, parked = envelope.load(keys.envelopes, { id })[1], dead.find(id)
  if live or parked then
    return { live = live, dead = parked }
  end

  -- A chunk with no map is all in one run, or all listed. Then its manifest is only in the ready list,
  -- and finding it there would take a scan.
  if not (records.map_of(chunk) or run_members.search(id))
    and redis.call('HEXISTS', keys.chunks, chunk) == 1 and not maps.known[chunk] then
    if manifest == '' then
      return nil, { locate.NEEDS_MANIFEST }
    end
    maps.uniform(manifest_layout.unpack(manifest), marks.LISTED)
  end

  local map, position = records.locate(id)
  local mark = map and string.sub(map.marks, position, position)
  if mark == marks.IN_RUN then
    return { live = run_members.search(id) }
  elseif mark == marks.LISTED then
    return { map = map, position = position }
  end
  local lead = not maps.known[chunk] and queue.counts.pages > 0 and require('spill.find_pages')(id, from_entry)
  return nil, lead and { locate.MAY_BE_PAGED_OUT, lead } or { locate.ABSENT }
end

return locate
