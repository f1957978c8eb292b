-- Deletes the messages of any receipts, and returns the outcomes, packed. One that is already gone
-- counts as deleted.
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'

return function(packed)
  local outcomes, deleted, is_deleted = {}, {}, {}
  for i, receipt in ipairs(receipts.read(packed)) do
    -- A consumer that finishes late may still delete what has since become a dead letter here.
    local message = receipt.message or require('queues.dead').find(receipt.id)
    outcomes[i] = receipts.DONE
    if receipt.foreign then
      outcomes[i] = receipts.FOREIGN
    elseif message and not receipts.is_honoured(receipt, message) then
      outcomes[i] = receipts.STALE
    elseif message and not receipt.message then
      require('queues.dead').remove({ message })
    elseif message and not is_deleted[message] then
      is_deleted[message] = true
      deleted[#deleted + 1] = message
    end
  end
  places.move(deleted, envelope.GONE)
  queue.tally('deleted', #deleted)
  groups.review()
  return table.concat(outcomes)
end
