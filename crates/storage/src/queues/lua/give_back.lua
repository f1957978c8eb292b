#!lua flags=allow-oom
-- Undoes deliveries that never reached their consumer.
--   ARGV   the receipts, packed
--   Reply  1; nil if there is no queue
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'

if not queue.exists then
  return nil
end

local messages = {}
for _, message in ipairs(receipts.still_leased(ARGV[1])) do
  -- A retry of the same attempt may hold the lease by now.
  if message.adjusted == 0 then
    message.lease, message.receives = envelope.NO_LEASE, message.receives - 1
    if message.receives == 0 then
      message.first_received_at = 0
    end
    messages[#messages + 1] = message
  end
end
places.move(messages, envelope.WAITING)
groups.review_and_save()
return 1
