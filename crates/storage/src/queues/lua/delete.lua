#!lua flags=allow-oom
-- Deletes the messages of several receipts. One that is already gone counts as deleted.
--   ARGV   receipts
--   Reply  an outcome for each; nil if there is no queue
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'

if not queue.exists then
  return nil
end

local outcomes, deleted = {}, {}
for i, receipt in ipairs(receipts.from_arguments()) do
  -- A consumer that finishes late may still delete what has since become a dead letter here.
  local message = receipt.message or dead.find(receipt.id)
  outcomes[i] = receipts.DONE
  if receipt.foreign then
    outcomes[i] = receipts.FOREIGN
  elseif message and not receipts.is_honoured(receipt, message) then
    outcomes[i] = receipts.STALE
  elseif message and not receipt.message then
    dead.remove({ message })
  elseif message and not deleted[message] then
    deleted[message] = true
    deleted[#deleted + 1] = message
  end
end
places.move(deleted, envelope.GONE)
queue.tally('deleted', #deleted)
groups.review_and_save()
return outcomes
