#!lua flags=allow-oom
-- Restarts the visibility timeouts of several receipts. A timeout of 0 skips any retry backoff.
--   ARGV   the receipts, packed, with their timeouts
--   Reply  the refused receipts; nil if there is no queue
local clock = require 'clock'
local envelope = require 'queues.envelope'
local exhaustion = require 'queues.exhaustion'
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'
local records = require 'chunks.records'

if not queue.exists then
  return nil
end

local SQS_LONGEST_LEASE = 12 * 60 * 60 * 1000
local now, fifo = clock.now, queue.rules.fifo

-- SQS counts in whole seconds, so the longest timeout is allowed straight after a receive.
local function is_too_long(range, message)
  return range.is_sqs == 1 and now + range.argument - message.received_at >= SQS_LONGEST_LEASE + 1000
end

-- Of two timeouts for one message, the later call's stands.
local changed, is_changed = {}, {}
for _, receipt in ipairs(receipts.read(ARGV[1])) do
  local message = receipt.message
  local reason = receipts.why_not_held(receipt) or (is_too_long(receipt.range, message) and receipts.TOO_LONG)
  if reason then
    receipts.refuse(receipt, reason)
  else
    message.hidden_until, message.adjusted = now + receipt.range.argument, envelope.TIMEOUT_CHANGED
    changed[#changed + 1], is_changed[message] = not is_changed[message] and message or nil, true
  end
end

local hidden, released, exhausted = {}, {}, {}
for _, message in ipairs(changed) do
  local outcome = hidden -- if it has already lapsed, upkeep buries it
  if message.hidden_until == now and not exhaustion.is_dead_before_receive(message) then
    outcome = released
  elseif message.hidden_until == now and not fifo and records.afford_to_keep(message) then
    outcome = exhausted
  end
  outcome[#outcome + 1] = message
end
places.move(hidden, envelope.IN_FLIGHT)
places.move(released, envelope.WAITING)
if #exhausted > 0 then
  require('queues.dead').park(exhausted)
end
groups.review_and_save()
return receipts.refusals
