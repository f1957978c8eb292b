#!lua flags=allow-oom
-- Removes one message that is paged out.
--   ARGV   its page's object and first entry, its position in the page from 0, its record's size
--   Reply  1 if it was here, 0 if not, 2 if the page is no longer out; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.page_entry'
local marks = require 'chunks.marks'
local pages = require 'spill.pages'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local object, first_entry, position, size = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local rank = pages.rank_of(first_entry)
local page = pages.at(rank)
if not page or page.object ~= object or page.first_entry ~= first_entry then
  return 2
end

local at, mask = math.floor(position / 8) + 1, 2 ^ (position % 8)
local bits = page.cancelled .. string.rep('\0', at - #page.cancelled)
local byte = string.byte(bits, at)
if math.floor(byte / mask) % 2 == 1 then
  return 0
end
page.cancelled = string.sub(bits, 1, at - 1) .. string.char(byte + mask) .. string.sub(bits, at + 1)
pages.release(page, 1, size + marks.OVERHEAD)
redis.call('LSET', keys.pages, rank, layout.pack(page))
if page.count == 0 then
  queue.needs_tending(clock.now)
end
queue.save()
return 1
