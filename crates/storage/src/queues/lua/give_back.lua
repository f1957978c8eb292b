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
    envelope.undo_delivery(message)
    messages[#messages + 1] = message
  end
end
places.move(messages, envelope.WAITING)
groups.review_and_save()
return 1
