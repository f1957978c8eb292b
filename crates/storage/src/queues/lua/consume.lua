#!lua flags=allow-oom
-- Deletes the messages of some receipts, then leases messages to several callers.
--   ARGV   the receipts, packed; a random lease; the callers, packed: for each, how many it wants,
--          its visibility timeout (negative for the queue's), its limit on messages in flight (0 for
--          none), the generation that it expects (zeros for any), its attempt id
--   Reply  the receipts' outcomes, generation, the default wait of SQS calls, whether more may be
--          ready, how many were in flight if a caller has a limit, a byte for how many each caller
--          got, the envelopes, and the records unless the callers are to fetch them; nil if there
--          is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local plain = require 'queues.plain'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local ANY_GENERATION = '\0\0\0\0\0\0\0\0'
-- Above this for each caller, a second trip costs less than passing the records through Lua.
local MOST_REPLIED_BYTES = 8 * 1024
local receipts, lease, packed_callers = ARGV[1], ARGV[2], ARGV[3]

local outcomes = ''
if receipts ~= '' then
  outcomes = plain.delete(receipts) or require('queues.delete')(receipts)
end
if packed_callers ~= '' and queue.due_at <= clock.now then
  require('queues.upkeep').run()
end

local callers, wanted, in_flight, at = {}, 0, nil, 1
while at <= #packed_callers do
  local count, timeout, limit, generation, attempt_id
  count, timeout, limit, generation, attempt_id, at = struct.unpack('>Bi4I4c8s', packed_callers, at)
  in_flight = in_flight or (limit > 0 and redis.call('ZCARD', keys.in_flight))
  if (generation ~= ANY_GENERATION and generation ~= queue.generation) or (limit > 0 and in_flight >= limit) then
    count = 0
  end
  timeout = timeout < 0 and queue.rules.visibility or timeout
  callers[#callers + 1] = { wanted = count, got = 0, timeout = timeout, attempt_id = attempt_id }
  wanted = wanted + count
end

local leased = { ids = {}, envelopes = {}, bytes = 0, more = false }
if wanted > 0 then
  leased = plain.lease(callers, wanted, lease) or require('queues.lease')(callers, wanted, lease)
end
-- What was freed here and not taken may be awaited on another server. One poll wakes the next.
queue.wakes = math.max(queue.wakes - #leased.ids, leased.more and math.min(queue.wakes, 1) or 0)
queue.save()

local counts, inline_bytes = {}, 0
for i, caller in ipairs(callers) do
  counts[i] = caller.got
  if caller.got > 0 then
    -- A lease of no length does not keep a record in place for a second trip.
    inline_bytes = inline_bytes + (caller.timeout == 0 and math.huge or MOST_REPLIED_BYTES)
  end
end
return {
  outcomes,
  queue.generation,
  queue.rules.wait,
  leased.more and 1 or 0,
  in_flight or 0,
  string.char(unpack(counts)),
  leased.envelopes,
  leased.bytes < inline_bytes and redis.call('HMGET', keys.records, unpack(leased.ids)),
}
