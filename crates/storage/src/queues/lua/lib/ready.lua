-- Reads the ready messages that are not reached through a group.
local clock = require 'clock'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local sorted = require 'sorted'

local ready = {}

function ready.tickets(count, skipped)
  local messages = redis.call('LRANGE', keys.ready, skipped or 0, (skipped or 0) + count - 1)
  for i, ticket in ipairs(messages) do
    messages[i] = envelope.unpack_ticket(ticket)
  end
  return messages
end

-- The oldest `count` messages of `returned` or `grouped`.
function ready.oldest_in(index, count, skipped)
  return (envelope.load(keys.envelopes, redis.call('ZRANGE', index, skipped or 0, (skipped or 0) + count - 1)))
end

-- The oldest `count` of two lists, each of which keeps its own order.
function ready.merge(left, right, count)
  local merged, l, r = {}, 1, 1
  while #merged < count and (left[l] or right[r]) do
    if not right[r] or (left[l] and left[l].due_at <= right[r].due_at) then
      merged[#merged + 1], l = left[l], l + 1
    else
      merged[#merged + 1], r = right[r], r + 1
    end
  end
  return merged
end

-- May include orphans.
function ready.ungrouped(count)
  return ready.merge(ready.oldest_in(keys.returned, count), ready.tickets(count), count)
end

function ready.is_orphan(message)
  return queue.orphans > 0
    and message.place == envelope.LISTED
    and redis.call('HEXISTS', keys.records, message.id) == 0
end

-- Whether a ready message was cancelled or has outlived retention. If so the caller must move
-- it to GONE, because an orphan is counted as removed here.
function ready.write_off(message)
  if ready.is_orphan(message) then
    queue.orphans, message.is_orphan = queue.orphans - 1, true
    return true
  end
  if queue.expires_at(message) > clock.now then
    return false
  end
  queue.tally('expired', 1)
  return true
end

function ready.count()
  return redis.call('LLEN', keys.ready) - queue.orphans
    + redis.call('ZCARD', keys.returned)
    + redis.call('ZCARD', keys.grouped)
end

-- When the oldest ready message became due; infinity if there is none.
function ready.oldest_due_at()
  local head = ready.tickets(1)[1]
  local listed = head and head.due_at or math.huge
  return math.min(listed, sorted.first_score(keys.returned), sorted.first_score(keys.grouped))
end

return ready
