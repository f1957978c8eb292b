#!lua flags=allow-oom
-- Ends deliveries that their consumers say have failed. The callers have found room for the reasons.
--   ARGV   the receipts, packed, each with the number of its failure, from 0; each `Failure`, packed
--   Reply  the refused receipts; the target, if this made dead letters for one; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local exhaustion = require 'queues.exhaustion'
local failure = require 'queues.failure'
local failure_layout = require 'layouts.failure'
local groups = require 'queues.groups'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'
local records = require 'chunks.records'
local unpack_all = require 'unpack_all'

if not queue.exists then
  return nil
end

local now, rules, dead_lettered_before = clock.now, queue.rules, queue.counts.dead_lettered
local reports, waiting, delayed, dying = unpack_all(failure_layout, ARGV[2]), {}, {}, {}

-- Returns a refusal, if it cannot.
local function fail(message, report)
  local outcome, wait = waiting, 0
  -- An exhausted FIFO message dies only at the head of its line; see `may_deliver` in groups.lua.
  if report.retry == 0 or (exhaustion.is_exhausted(message) and not rules.fifo) then
    outcome = dying
    if not records.afford_to_keep(message) then
      return receipts.NOT_REACHED
    end
  elseif not exhaustion.is_exhausted(message) and failure.backoff(message) > 0 then
    outcome, wait = delayed, failure.backoff(message)
  end
  failure.record(message, now, report.cause, report.reason)
  message.hidden_until, message.adjusted, outcome[#outcome + 1] = now + wait, envelope.FAILED, message
end

for _, receipt in ipairs(receipts.read(ARGV[1])) do
  local message = receipt.message or dead.find(receipt.id)
  local is_repeat = message and message.adjusted == envelope.FAILED and message.lease == receipt.range.lease
  local report = reports[receipt.range.argument + 1]
  local refusal = not is_repeat and (receipts.why_not_held(receipt) or fail(message, report))
  if refusal then
    receipts.refuse(receipt, refusal)
  end
end
places.move(waiting, envelope.WAITING)
places.move(delayed, envelope.DELAYED)
dead.park(dying)
groups.review_and_save()
return { receipts.refusals, queue.counts.dead_lettered > dead_lettered_before and rules.target or '' }
