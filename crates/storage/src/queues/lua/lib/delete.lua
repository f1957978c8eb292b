-- Deletes the messages of some receipts, and returns the refusals. A message that is already gone
-- counts as deleted.
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'
local runs = require 'queues.runs'

local function delete_singly(ranges)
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
  require('queues.places').remove(deleted)
  queue.tally('deleted', #deleted)
  require('queues.groups').review()
end

return function(packed)
  local shortened, others = {}, {}
  for _, range in ipairs(receipts.ranges(packed)) do
    if range.run and runs.delete(range.run, range.first, range.count) then
      shortened[#shortened + 1] = range.run
      queue.tally('deleted', range.count)
    else
      others[#others + 1] = range
    end
  end
  runs.close_empty(shortened)
  if #others > 0 then
    delete_singly(others)
  end
  return receipts.refusals
end
