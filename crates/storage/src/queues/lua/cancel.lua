#!lua flags=allow-oom
-- Removes one message, wherever it is.
--   ARGV   as for lib/locate.lua
--   Reply  as it says; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local groups = require 'queues.groups'
local locate = require 'queues.locate'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local places = require 'queues.places'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local found, reply = locate.find()
if not found then
  return reply
elseif found.live then
  places.remove({ found.live })
elseif found.dead then
  dead.remove({ found.dead })
else
  maps.mark(found.map, found.position, found.position, marks.GONE)
  queue.needs_tending(clock.now)
end
groups.review_and_save()
return { locate.FOUND }
