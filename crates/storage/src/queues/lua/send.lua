#!lua
-- Stores chunks of messages. Large ones never pass through Lua: they are written just ahead of the
-- script, in one transaction with it. So that both ways are alike, the script begins with its chunks
-- in place, and removes them if it refuses the send.
--   KEYS   only up to `ready`, if there are no handlings
--   ARGV   the revision that the messages were checked against; the manifests, packed; a `Handling`
--          for each message that needs one, packed; the id and bytes of each chunk not yet stored
--   Reply  an `Answer` for each handling, packed; 0 if the settings have changed; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local ready_list = require 'queues.ready_list'

local revision, packed_manifests, handlings = ARGV[1], ARGV[2], ARGV[3]

if ARGV[4] then
  redis.call('HSET', keys.chunks, unpack(ARGV, 4))
end

local is_current, admitted, sent, at = revision == queue.revision, {}, 0, 1
while at <= #packed_manifests do
  local manifest
  manifest, at = manifest_layout.unpack(packed_manifests, at)
  if is_current then
    admitted[#admitted + 1], sent = maps.admit(manifest, marks.LISTED), sent + #manifest.indexes
  else
    redis.call('HDEL', keys.chunks, manifest.chunk)
  end
end
if not is_current then
  return queue.exists and 0 or nil
end

local listed_before, answers, dropped = queue.counts.listed - sent, '', 0
if handlings ~= '' then
  answers, dropped = require('queues.handling')(handlings)
end

local listed = {}
for _, map in ipairs(admitted) do
  if string.find(map.marks, marks.LISTED, 1, true) then
    map.sent_at, map.due_at, listed[#listed + 1] = clock.now, clock.now, map
  else
    map.is_listed = 0
  end
end
ready_list.append(listed)
queue.tally('sent', sent - dropped)
queue.wakes = queue.wakes + queue.counts.listed - listed_before
queue.save()
return answers
