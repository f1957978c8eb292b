#!lua flags=allow-oom
-- Leases messages to several callers.
--   ARGV   a random lease, then for each caller, packed: how many it wants, its visibility timeout
--          (negative for the queue's), its limit on messages in flight (0 for none), the
--          generation that it expects (zeros for any), its attempt id
--   Reply  generation, the default wait of SQS calls, whether more may be ready, how many were in
--          flight, how many each caller got, the messages; nil if there is no queue
local clock = require 'clock'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local memos = require 'queues.memos'
local places = require 'queues.places'
local queue = require 'queues.queue'
local take = require 'queues.take'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  return nil
end

local ANY_GENERATION = string.rep('\0', 8)
local now, rules, lease = clock.now, queue.rules, ARGV[1]

if queue.due_at <= now then
  upkeep.run()
end

local in_flight = redis.call('ZCARD', keys.in_flight)
local callers, wanted = {}, 0
for i = 2, #ARGV do
  local count, timeout, limit, generation, attempt_id = struct.unpack('>Bi4I4c8s', ARGV[i])
  if (generation ~= ANY_GENERATION and generation ~= queue.generation) or (limit > 0 and in_flight >= limit) then
    count = 0
  end
  callers[i - 1] = {
    wanted = count,
    timeout = timeout < 0 and rules.visibility or timeout,
    memo_name = attempt_id ~= '' and 'attempt ' .. attempt_id,
    messages = {},
  }
  wanted = wanted + count
end

-- Deals messages to the callers in order, starting from `callers[serving]`.
local serving = 1
local function deal(messages)
  for _, message in ipairs(messages) do
    while #callers[serving].messages == callers[serving].wanted do
      serving = serving + 1
    end
    message.receives = message.receives + 1
    message.first_received_at = message.first_received_at > 0 and message.first_received_at or now
    message.received_at, message.hidden_until = now, now + callers[serving].timeout
    message.lease, message.adjusted = lease, 0
    table.insert(callers[serving].messages, message)
  end
  places.move(messages, envelope.IN_FLIGHT)
end

-- Gives a retried attempt its messages again, if nothing has happened to any of them.
local function replay(caller)
  local memo = caller.memo_name and caller.wanted > 0 and memos.get(caller.memo_name)
  if not memo then
    return false
  end
  local attempt = cmsgpack.unpack(memo)
  local messages, size = envelope.load(keys.envelopes, attempt.ids), 0
  for _, message in ipairs(messages) do
    if message.lease ~= attempt.lease or message.adjusted == envelope.TIMEOUT_CHANGED then
      return false
    end
    message.hidden_until, message.adjusted = now + caller.timeout, envelope.REPLAYED
    size = size + message.size
  end
  if #messages < #attempt.ids or #messages > caller.wanted then
    return false
  elseif queue.afford(size) then
    places.move(messages, envelope.IN_FLIGHT)
    groups.review()
    caller.messages = messages
  end
  return true
end

local function remember(caller)
  if caller.memo_name and #caller.messages > 0 then
    local ids = {}
    for i, message in ipairs(caller.messages) do
      ids[i] = message.id
    end
    memos.put(caller.memo_name, cmsgpack.pack({ lease = lease, ids = ids }))
  end
end

if rules.fifo then
  -- One caller at a time, so that no group is split between two.
  for i, caller in ipairs(callers) do
    serving = i
    if not replay(caller) then
      take(caller.wanted, deal)
      remember(caller)
    end
  end
else
  take(wanted, deal)
end

local counts, delivered = {}, {}
for i, caller in ipairs(callers) do
  counts[i] = #caller.messages
  for _, message in ipairs(caller.messages) do
    delivered[#delivered + 1] = message
  end
end
queue.wakes = queue.wakes - #delivered
queue.save()

local more = queue.behind or redis.call('EXISTS', keys.ready, keys.returned, keys.ring) > 0
return {
  queue.generation,
  rules.wait,
  more and 1 or 0,
  in_flight,
  counts,
  envelope.with_records(keys.records, delivered),
}
