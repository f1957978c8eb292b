-- Short cuts for the usual life of a message: no group, no delay, one delivery, then a delete.
-- They leave the keys exactly as places.lua would, but cut and join packed envelopes instead of
-- making a table of each, which is most of what a message costs. Where one does not apply, it
-- changes nothing and returns nil.
local clock = require 'clock'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

local now, rules, read = clock.now, queue.rules, struct.unpack

-- Parts of the formats in envelope.lua and receipts.lua.
local HEAD_BYTES = 20
local DUE_ID_SIZE, DUE_AT = '>I6c16I4', 7
local SIZE_PLACE_LEASE, SIZE_AT = '>I4c1c8', 29
local BYTES_WITH_NO_TEXTS = 77
local RECEIPT, RECEIPT_BYTES = '>c8c16c8', 37

local plain = { HEAD_BYTES = HEAD_BYTES }

-- Makes ready the messages whose ids and sizes are packed in `heads`.
function plain.list(heads, bytes)
  local times, tickets = struct.pack('>I6I6', now, now), {}
  for i = 1, #heads / HEAD_BYTES do
    tickets[i] = times .. string.sub(heads, (i - 1) * HEAD_BYTES + 1, i * HEAD_BYTES)
  end
  redis.call('RPUSH', keys.ready, unpack(tickets))
  queue.account('live_bytes', bytes, #tickets)
  queue.tally('sent', #tickets)
  queue.needs_tending(now + (rules.retention or math.huge))
  queue.wakes = queue.wakes + #tickets
end

-- The id of each of the first `wanted` tickets that a script may return, and their records' bytes.
-- It applies only if none will expire before `leased_until`.
local function check_tickets(tickets, wanted, leased_until)
  local ids, bytes, due_after = {}, 0, leased_until - (rules.retention or math.huge)
  for i = 1, math.min(wanted, #tickets) do
    local due_at, id, size = read(DUE_ID_SIZE, tickets[i], DUE_AT)
    if due_at <= due_after then
      return nil
    elseif i > 1 and bytes + size > queue.BYTES_PER_SCRIPT then
      break
    end
    ids[i], bytes = id, bytes + size
  end
  return ids, bytes
end

-- As lease.lua.
function plain.lease(callers, wanted, lease)
  if rules.fifo or queue.orphans > 0 or redis.call('EXISTS', keys.returned, keys.ring) > 0 then
    return nil
  end
  local longest = 0
  for i = 1, #callers do
    longest = math.max(longest, callers[i].timeout)
  end
  local tickets = redis.call('LRANGE', keys.ready, '0', string.format('%d', wanted))
  local ids, bytes = check_tickets(tickets, wanted, now + longest)
  if not ids then
    return nil
  end

  local envelopes, fields, members, dealt, timeout, rest, score = {}, {}, {}, 0, nil, nil, nil
  for _, caller in ipairs(callers) do
    caller.got = math.min(caller.wanted, #ids - dealt)
    if caller.got > 0 and caller.timeout ~= timeout then
      timeout = caller.timeout
      rest, score = envelope.first_delivery(lease, now, now + timeout), string.format('%d', now + timeout)
      queue.needs_tending(now + timeout)
    end
    for i = dealt + 1, dealt + caller.got do
      local id, packed = ids[i], tickets[i] .. rest
      envelopes[i] = packed
      fields[2 * i - 1], members[2 * i - 1] = id, score
      fields[2 * i], members[2 * i] = packed, id
    end
    dealt = dealt + caller.got
  end
  if dealt > 0 then
    redis.call('HSET', keys.envelopes, unpack(fields))
    redis.call('ZADD', keys.in_flight, unpack(members))
    redis.call('LTRIM', keys.ready, string.format('%d', dealt), '-1')
  end
  return { ids = ids, envelopes = envelopes, bytes = bytes, more = queue.behind or #tickets > dealt }
end

-- As delete.lua. It applies only if each receipt is the latest of a plain message in flight.
function plain.delete(receipts)
  if rules.fifo then
    return nil
  end
  local ids, leases = {}, {}
  for i = 1, #receipts / RECEIPT_BYTES do
    local generation, id, lease = read(RECEIPT, receipts, (i - 1) * RECEIPT_BYTES + 1)
    if generation ~= queue.generation or leases[id] then
      return nil
    end
    ids[i], leases[id] = id, lease
  end

  local envelopes, bytes = redis.call('HMGET', keys.envelopes, unpack(ids)), 0
  for i = 1, #ids do
    if not envelopes[i] or #envelopes[i] ~= BYTES_WITH_NO_TEXTS then
      return nil
    end
    local size, place, lease = read(SIZE_PLACE_LEASE, envelopes[i], SIZE_AT)
    if place ~= envelope.IN_FLIGHT or lease ~= leases[ids[i]] then
      return nil
    end
    bytes = bytes + size
  end
  redis.call('HDEL', keys.records, unpack(ids))
  redis.call('ZREM', keys.in_flight, unpack(ids))
  redis.call('HDEL', keys.envelopes, unpack(ids))
  queue.account('live_bytes', bytes, -#ids)
  queue.tally('deleted', #ids)
  return string.rep('\0', #ids)
end

return plain
