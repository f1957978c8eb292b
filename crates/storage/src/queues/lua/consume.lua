#!lua flags=allow-oom
-- Deletes the messages of some receipts, then leases messages to several callers.
--   KEYS   only up to `forwarding`
--   ARGV   the receipts, packed; a random lease; a `Receiver` for each caller, packed
--   Reply  the refused receipts; generation; the default wait of SQS calls; whether more may be
--          ready; how many were in flight, if a caller has a limit; a byte for how many each caller
--          got; the deliveries; ids and chunks that the callers might not find later; the ids of the
--          chunks that were freed; the target, if this made dead letters for one; 1 if it is time to
--          page in; about how many bytes were delivered; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local receiver_layout = require 'layouts.receiver'
local whole_runs = require 'queues.whole_runs'

if not queue.exists then
  return nil
end

local ANY_GENERATION = '\0\0\0\0\0\0\0\0'
local receipts, token, receivers = ARGV[1], ARGV[2], ARGV[3]
local counts, rules = queue.counts, queue.rules
local pace = rules.rate and receivers ~= '' and require 'queues.pace'
local dead_lettered_before = counts.dead_lettered

-- Deletes by the run where it can, then by the range, then by the message. Returns the refusals.
local function delete(ranges, names)
  if counts.in_runs > 0 then
    whole_runs.delete(ranges, names)
  end
  local partial, partial_names, single = {}, {}, {}
  for i, range in ipairs(ranges) do
    if not range.is_done then
      partial[#partial + 1], partial_names[#partial_names + 1] = range, names[i]
    end
  end
  if #partial > 0 then
    local runs = require 'queues.runs'
    runs.attach(partial, partial_names)
    for _, range in ipairs(partial) do
      single[#single + 1] = not (range.run and runs.delete(range)) and range or nil
    end
  end
  return #single > 0 and require('queues.delete')(single) or single
end

-- Also returns how many they want, their timeout if they share one, and how many are in flight.
local function read_callers()
  local callers, wanted, timeout, in_flight, at = {}, 0, nil, nil, 1
  while at <= #receivers do
    local caller
    caller, at = receiver_layout.unpack(receivers, at)
    local limit, generation = caller.in_flight_limit, caller.generation
    in_flight = in_flight or (limit > 0 and counts.in_runs + redis.call('ZCARD', keys.in_flight))
    local is_foreign = generation ~= ANY_GENERATION and generation ~= queue.generation
    if is_foreign or rules.paused or (limit > 0 and in_flight >= limit) then
      caller.wanted = 0
    end
    caller.got, caller.timeout = 0, caller.has_timeout == 1 and caller.timeout or rules.visibility
    timeout = (#callers == 0 or timeout == caller.timeout) and caller.timeout
    callers[#callers + 1], wanted = caller, wanted + caller.wanted
  end
  return callers, wanted, timeout, in_flight or 0
end

-- Leases up to `wanted` messages, and sets each caller's `got`. Returns whether more may be ready.
local function lease(callers, wanted, timeout, has_run_upkeep)
  if rules.fifo then
    require('queues.attempts')(callers, wanted, token)
  elseif has_run_upkeep or not timeout or timeout == 0 or redis.call('EXISTS', keys.returned, keys.ring) > 0 then
    require('queues.take')(wanted, function(items)
      require('queues.lease').deal(items, callers, token)
    end)
  else
    -- Only listed messages are ready, and none has expired, so there is no choice to make.
    local leased = counts.pages == 0 and whole_runs.lease(wanted, token, clock.now + timeout) or 0
    wanted = wanted - leased
    for _, caller in ipairs(callers) do
      caller.got = math.min(caller.wanted, leased)
      leased = leased - caller.got
    end
    if wanted > 0 and counts.listed > 0 then
      require('queues.lease').deal_listed(callers, wanted, token)
    end
    return counts.listed > 0
  end
  return queue.behind or counts.listed > 0 or redis.call('EXISTS', keys.returned, keys.ring) > 0
end

local refusals = receipts ~= '' and delete(require('queues.ranges')(receipts)) or {}
local needs_upkeep = receivers ~= '' and queue.due_at <= clock.now
if needs_upkeep then
  require('queues.upkeep').run()
end
local callers, wanted, timeout, in_flight = read_callers()
local allowed = pace and math.min(wanted, pace.allowance()) or wanted
local more = wanted > 0 and lease(callers, allowed, timeout, needs_upkeep)

local got, delivered, has_no_timeout = {}, 0, false
for i, caller in ipairs(callers) do
  got[i], delivered = caller.got, delivered + (caller.is_replay and 0 or caller.got)
  has_no_timeout = has_no_timeout or caller.timeout == 0
end
-- What was freed here and not taken may be awaited on another server. One poll wakes the next.
queue.wakes = math.max(queue.wakes - delivered, more and math.min(queue.wakes, 1) or 0)
if pace then
  pace.spend(delivered)
  if more and pace.wait() then
    more, queue.wakes = false, 1
  end
end
queue.save()

return {
  refusals,
  queue.generation,
  rules.wait,
  more and 1 or 0,
  in_flight,
  string.char(unpack(got)),
  require 'queues.deliveries',
  -- A last delivery with no timeout may be in the target, and gone from here, before it is read.
  rules.target and has_no_timeout and require('chunks.enclose')(require('queues.lease').unprotected) or {},
  table.concat(queue.freed),
  counts.dead_lettered > dead_lettered_before and rules.target or '',
  allowed > 0 and counts.pages > 0 and require('spill.pages').is_front_low() and 1 or 0,
  queue.bytes_spent,
}
