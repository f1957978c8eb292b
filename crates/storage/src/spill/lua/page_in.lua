#!lua flags=allow-oom
-- Brings the first page's entries to the front. The chunks stay where they are, and get maps that say so.
--   ARGV   the `PageEntry` as it was read; the front's length at which to read ahead again; each
--          entry, packed; then each chunk's id and map
--   Reply  1 if it did, 0 if that is not the first page as it stands; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.page_entry'
local marks = require 'chunks.marks'
local objects = require 'spill.objects'
local pages = require 'spill.pages'
local queue = require 'queues.queue'
local tasks = require 'queues.tasks'

if not queue.exists then
  return nil
elseif redis.call('LINDEX', keys.pages, 0) ~= ARGV[1] then
  return 0
end

local page, counts = layout.unpack(ARGV[1]), queue.counts
redis.call('HSET', keys.maps, unpack(ARGV, 3 + page.entries))
redis.call('RPUSH', keys.front, unpack(ARGV, 3, 2 + page.entries))
redis.call('HSET', keys.meta, 'low_water', ARGV[2], 'paged_in_at', clock.now)
counts.live_spilled = counts.live_spilled - page.count * marks.OVERHEAD
objects.add(page.object, 'mapped', page.bytes)
objects.add(page.object, 'paged', -page.bytes)
pages.pop()

queue.wakes = page.count
queue.needs_tending(tasks.active() and clock.now or queue.expires_at(page))
queue.count_indexes = require 'queues.index_bytes'
queue.save()
return 1
