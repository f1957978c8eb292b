#!lua flags=allow-oom
-- Deletes the messages of some receipts, then leases messages to several callers.
--   ARGV   the receipts, packed; a random lease; a `Receiver` for each caller, packed
--   Reply  the refused receipts; generation; the default wait of SQS calls; whether more may be
--          ready; how many were in flight, if a caller has a limit; a byte for how many each caller
--          got; the deliveries; ids and chunks that the callers might not find later; the ids of the
--          chunks that were freed; the target, if this made dead letters for one; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local maps = require 'chunks.maps'
local queue = require 'queues.queue'
local receiver_layout = require 'layouts.receiver'

if not queue.exists then
  return nil
end

local ANY_GENERATION = '\0\0\0\0\0\0\0\0'
local receipts, lease, receivers = ARGV[1], ARGV[2], ARGV[3]
local counts, rules = queue.counts, queue.rules
local dead_lettered_before = counts.dead_lettered

local refusals = receipts ~= '' and require('queues.delete')(receipts) or {}
if receivers ~= '' and queue.due_at <= clock.now then
  require('queues.upkeep').run()
end

local callers, wanted, in_flight, at = {}, 0, nil, 1
while at <= #receivers do
  local caller
  caller, at = receiver_layout.unpack(receivers, at)
  local limit, generation = caller.in_flight_limit, caller.generation
  in_flight = in_flight or (limit > 0 and counts.in_runs + redis.call('ZCARD', keys.in_flight))
  if (generation ~= ANY_GENERATION and generation ~= queue.generation) or (limit > 0 and in_flight >= limit) then
    caller.wanted = 0
  end
  caller.got, caller.timeout = 0, caller.has_timeout == 1 and caller.timeout or rules.visibility
  callers[#callers + 1], wanted = caller, wanted + caller.wanted
end

local leased, more = { deliveries = {}, unprotected = {} }, false
if wanted > 0 then
  leased = require('queues.lease')(callers, wanted, lease)
  more = queue.behind or counts.listed > 0 or redis.call('EXISTS', keys.returned, keys.ring) > 0
end

local got, delivered = {}, 0
for i, caller in ipairs(callers) do
  got[i], delivered = caller.got, delivered + caller.got
end
-- What was freed here and not taken may be awaited on another server. One poll wakes the next.
queue.wakes = math.max(queue.wakes - delivered, more and math.min(queue.wakes, 1) or 0)
queue.save()

-- A last delivery with no timeout may be in the target, and gone from here, before it is read.
local function chunks_that_may_leave()
  local chunks, seen, bytes = {}, {}, 0
  for _, id in ipairs(rules.target and leased.unprotected or {}) do
    if not seen[id] and bytes < 2 * queue.BYTES_PER_SCRIPT then
      local chunk = redis.call('HGET', maps.find(id).is_kept and keys.kept_chunks or keys.chunks, id) or ''
      seen[id], bytes = true, bytes + #chunk
      chunks[#chunks + 1] = { id, chunk }
    end
  end
  return chunks
end

return {
  refusals,
  queue.generation,
  rules.wait,
  more and 1 or 0,
  in_flight or 0,
  string.char(unpack(got)),
  leased.deliveries,
  chunks_that_may_leave(),
  table.concat(maps.freed),
  counts.dead_lettered > dead_lettered_before and rules.target or '',
}
