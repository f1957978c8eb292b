-- The chunks that a send or a publish brings. Large ones never pass through Lua: they are written just
-- ahead of the script, in one transaction with it, and so must be removed if it refuses them.
--   ARGV   the revision that the messages were checked against; the manifests, packed; two that are the
--          script's own; the id and bytes of each chunk, unless they are in place
local clock = require 'clock'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local unpack_all = require 'unpack_all'

local are_in_place = not ARGV[5]

local incoming = { manifests = unpack_all(manifest_layout, ARGV[2]) }

-- Also true if there is no queue.
function incoming.is_outdated()
  return ARGV[1] ~= queue.revision
end

-- Returns the script's reply.
function incoming.refuse(reply)
  for _, manifest in ipairs(are_in_place and incoming.manifests or {}) do
    redis.call('HDEL', keys.chunks, manifest.chunk)
  end
  return queue.exists and reply or nil
end

-- Counts their messages in as sent and listed. They are still to be added to the list.
function incoming.store()
  if not are_in_place then
    redis.call('HSET', keys.chunks, unpack(ARGV, 5))
  end
  for _, manifest in ipairs(incoming.manifests) do
    manifest.sent_at, manifest.due_at = clock.now, clock.now
    marks.admit(manifest, marks.LISTED)
    queue.counts.sent = queue.counts.sent + #manifest.indexes
  end
end

return incoming
