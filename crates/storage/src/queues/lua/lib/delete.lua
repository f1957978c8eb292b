-- Deletes the messages of ranges of receipts one by one, and returns the refusals. A message that is
-- already gone counts as deleted.
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'

return function(ranges)
  local deleted, is_deleted = {}, {}
  for _, receipt in ipairs(receipts.each(ranges)) do
    -- A consumer that finishes late may still delete what has since become a dead letter here.
    local message = receipt.message or require('queues.dead').find(receipt.id)
    if message and not receipts.is_honoured(receipt, message) then
      receipts.refuse(receipt, receipts.STALE)
    elseif message and not receipt.message then
      require('queues.dead').remove({ message })
    elseif message and not is_deleted[message] then
      is_deleted[message] = true
      deleted[#deleted + 1] = message
    end
  end
  places.remove(deleted)
  queue.counts.deleted = queue.counts.deleted + #deleted
  groups.review()
  return receipts.refusals
end
