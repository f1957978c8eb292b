#!lua flags=allow-oom
-- Decides what follows when an object cannot be read. If the queue's owner has given up on it, a
-- page at the head of the queue is dropped.
--   ARGV   the object's id; the number of the first entry of the page that is to be paged in, or ''
--   Reply  0 if nothing refers to it any more; 1 if it is to be skipped, and how many messages that
--          dropped; 2 if it is an error; nil if nothing is left of the queue
local clock = require 'clock'
local objects = require 'spill.objects'
local pages = require 'spill.pages'
local queue = require 'queues.queue'

if not queue.counts then
  return nil
end

local object = objects.find(ARGV[1])
if not object or object.is_condemned == 1 then
  return { 0, 0 }
elseif not objects.may_skip(object) then
  return { 2, 0 }
end
local page = pages.at(0)
if not page or page.object ~= ARGV[1] or page.first_entry ~= tonumber(ARGV[2]) then
  return { 1, 0 }
end
local count = page.count
pages.drop(page, 'damaged')
queue.needs_tending(clock.now)
queue.save()
return { 1, count }
