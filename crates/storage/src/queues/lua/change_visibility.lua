#!lua flags=allow-oom
-- Restarts the visibility timeouts of several receipts. A timeout of 0 skips any retry backoff.
--   ARGV   the receipts, packed, each with its timeout
--   Reply  the outcomes, packed; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'

if not queue.exists then
  return nil
end

local SQS_LONGEST_LEASE = 12 * 60 * 60 * 1000
local now, fifo = clock.now, queue.rules.fifo

local function change(receipt)
  local message = receipt.message
  if receipt.foreign then
    return receipts.FOREIGN
  elseif not message or message.place == envelope.GONE then
    return receipts.GONE
  -- Once a FIFO lease has ended, the group may have passed to another consumer.
  elseif not receipts.is_honoured(receipt, message) or (fifo and not receipts.is_live(receipt, message)) then
    return receipts.STALE
  -- SQS counts in whole seconds, so the longest timeout is allowed straight after a receive.
  elseif receipt.sqs and now + receipt.timeout - message.received_at >= SQS_LONGEST_LEASE + 1000 then
    return receipts.TOO_LONG
  end

  message.hidden_until, message.adjusted = now + receipt.timeout, envelope.TIMEOUT_CHANGED
  if receipt.timeout > 0 then
    places.move({ message }, envelope.IN_FLIGHT)
  elseif not queue.is_dead_before_receive(message) then
    places.move({ message }, envelope.WAITING)
  elseif not fifo and queue.afford(message.size) then
    dead.park({ message }, envelope.DEAD)
  else
    places.move({ message }, envelope.IN_FLIGHT) -- already lapsed, so upkeep buries it
  end
  return receipts.DONE
end

local outcomes = {}
for i, receipt in ipairs(receipts.read(ARGV[1])) do
  outcomes[i] = change(receipt)
end
groups.review_and_save()
return table.concat(outcomes)
