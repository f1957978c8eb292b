#!lua flags=no-writes
-- Reads a page's worth of `ready`.
--   ARGV   the number of the entry to start from, the most entries, the most counted bytes
--   Reply  the number that it started from, which is later if receives have passed the other; the
--          entries, packed, with only their wanted records; 1 if all may be paged out; 1 if more
--          follow; nil if nothing is left of the queue
local keys = require 'queues.keys'
local layout = require 'layouts.ready_entry'
local maps = require 'chunks.maps'
local pages = require 'spill.pages'
local queue = require 'queues.queue'
local wanted = require 'chunks.wanted'

if not queue.counts then
  return nil
end

local start = pages.start_of_ready()
local rank = math.max(0, ARGV[1] - start)
local may_page_out = true

local entries = wanted.fill_page(tonumber(ARGV[2]), tonumber(ARGV[3]), function(skipped, count)
  local step, ids = redis.call('LRANGE', keys.ready, rank + skipped, rank + skipped + count - 1), {}
  for i = 1, #step do
    step[i] = layout.unpack(step[i])
    ids[i] = step[i].chunk
  end
  maps.load(ids)
  return step
end)
for i, entry in ipairs(entries) do
  may_page_out, entries[i] = may_page_out and pages.may_page_out(maps.known[entry.chunk]), layout.pack(entry)
end
local has_more = redis.call('LLEN', keys.ready) > rank + #entries
return { start + rank, table.concat(entries), may_page_out and 1 or 0, has_more and 1 or 0 }
