#!lua flags=allow-oom
-- Puts among the dead letters messages that were leased, and whose records could not be read. One
-- that has been removed since is not damaged: its record is simply gone.
--   ARGV   the receipts, packed
--   Reply  the ids of those that it set aside; nil if there is no queue
local dead = require 'queues.dead'
local groups = require 'queues.groups'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'
local records = require 'chunks.records'

if not queue.exists then
  return nil
end

local messages, ids = {}, {}
for i, message in ipairs(receipts.still_leased(ARGV[1])) do
  if not records.afford_to_keep(message) then
    break
  end
  messages[i], ids[i] = message, message.id
end
dead.park_damaged(messages)
groups.review_and_save()
return ids
