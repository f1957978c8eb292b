#!lua
-- Stores messages that have no group, delay or deduplication id.
--   KEYS   only up to `ready`
--   ARGV   the revision that they were checked against; the id and size of each, packed; the sum of
--          the sizes; then as lib/intake.lua says
--   Reply  1, or 0 if the settings have changed; nil if there is no queue
local intake = require 'queues.intake'
local plain = require 'queues.plain'
local queue = require 'queues.queue'

local revision, heads, bytes = ARGV[1], ARGV[2], tonumber(ARGV[3])

intake.store(4)
if queue.revision ~= revision then
  for at = 1, #heads, plain.HEAD_BYTES do
    intake.refuse((struct.unpack('c16', heads, at)))
  end
  return queue.exists and 0 or nil
end
plain.list(heads, bytes)
queue.save()
return 1
