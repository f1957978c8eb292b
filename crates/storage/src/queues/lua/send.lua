#!lua
-- Stores chunks of messages. Large ones never pass through Lua: they are written just ahead of the
-- script, in one transaction with it. So that both ways are alike, the script begins with its chunks
-- in place, and removes them if it refuses the send.
--   KEYS   only up to `ready`, if there are no handlings
--   ARGV   the revision that the messages were checked against; the manifests, packed; a `Handling`
--          for each message that needs one, packed; the id and bytes of each chunk not yet stored
--   Reply  an `Answer` for each handling, packed; 0 if the settings have changed; nil if there is no queue
local append = require 'queues.append'
local clock = require 'clock'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local unpack_all = require 'unpack_all'

local revision, packed_manifests, handlings = ARGV[1], ARGV[2], ARGV[3]

if ARGV[4] then
  redis.call('HSET', keys.chunks, unpack(ARGV, 4))
end

local manifests = unpack_all(manifest_layout, packed_manifests)
if revision ~= queue.revision then
  for _, manifest in ipairs(manifests) do
    redis.call('HDEL', keys.chunks, manifest.chunk)
  end
  return queue.exists and 0 or nil
end

local counts, answers = queue.counts, ''
local listed_before = counts.listed
for _, manifest in ipairs(manifests) do
  manifest.sent_at, manifest.due_at = clock.now, clock.now
  marks.admit(manifest, marks.LISTED)
  counts.sent = counts.sent + #manifest.indexes
end
if handlings ~= '' then
  answers, manifests = require('queues.handling')(handlings, manifests)
end
append(manifests)
queue.wakes = queue.wakes + counts.listed - listed_before
queue.save()
return answers
