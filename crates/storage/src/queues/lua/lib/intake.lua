-- Stores the chunks of a send. Large ones never pass through Lua: they are written just ahead of the
-- script, in one transaction with it. So that both ways are alike, this begins with the chunks in place,
-- and removes them if it refuses the send.
local append = require 'queues.append'
local clock = require 'clock'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local unpack_all = require 'unpack_all'

-- `handle`, if it is given, is lib/handling.lua. Returns the script's reply.
return function(handle)
  local revision, manifests, handlings = ARGV[1], unpack_all(manifest_layout, ARGV[2]), ARGV[3]
  if ARGV[5] then
    redis.call('HSET', keys.chunks, unpack(ARGV, 5))
  end
  local is_full = queue.rules.max_bytes and ARGV[4] ~= '0' and queue.stored_bytes + ARGV[4] > queue.rules.max_bytes
  if revision ~= queue.revision or is_full then
    for _, manifest in ipairs(manifests) do
      redis.call('HDEL', keys.chunks, manifest.chunk)
    end
    return queue.exists and (revision == queue.revision and 1 or 0) or nil
  end

  local counts, answers = queue.counts, ''
  local listed_before = counts.listed
  for _, manifest in ipairs(manifests) do
    manifest.sent_at, manifest.due_at = clock.now, clock.now
    marks.admit(manifest, marks.LISTED)
    counts.sent = counts.sent + #manifest.indexes
  end
  if handle then
    answers, manifests = handle(handlings, manifests)
  end
  append(manifests)
  queue.wakes = queue.wakes + counts.listed - listed_before
  queue.save()
  return answers
end
