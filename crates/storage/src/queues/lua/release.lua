#!lua flags=allow-oom
-- Takes back messages that their consumers did not begin, as if they had not been delivered.
--   ARGV   the receipts, packed
--   Reply  the refused receipts; nil if there is no queue
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'

if not queue.exists then
  return nil
end

local released = {}
for _, receipt in ipairs(receipts.read(ARGV[1])) do
  local refusal = receipts.why_not_held(receipt)
  if refusal then
    receipts.refuse(receipt, refusal)
  else
    envelope.undo_delivery(receipt.message)
    released[#released + 1] = receipt.message
  end
end
places.move(released, envelope.WAITING)
groups.review_and_save()
return receipts.refusals
