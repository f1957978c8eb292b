-- Reads the ready messages that are not reached through a group. An *item* is one message that
-- has an envelope, or a span of the ready list.
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local ready_list = require 'queues.ready_list'

local ready = {}

-- The oldest `count` messages of `returned` or `grouped`.
function ready.oldest_in(index, count, skipped)
  local ids = redis.call('ZRANGE', index, skipped or 0, (skipped or 0) + count - 1)
  return #ids > 0 and (require('queues.envelope').load(keys.envelopes, ids)) or ids
end

function ready.count_in(items)
  local count = 0
  for i = 1, #items do
    count = count + (items[i].count or 1)
  end
  return count
end

-- The oldest `count` messages of two lists of items, each of which keeps its own order.
function ready.merge(left, right, count)
  local merged, l, r = {}, 1, 1
  while count > 0 and (left[l] or right[r]) do
    local item
    if not right[r] or (left[l] and left[l].due_at <= right[r].due_at) then
      item, l = left[l], l + 1
    else
      item, r = right[r], r + 1
    end
    merged[#merged + 1] = item.count and ready_list.split(item, count) or item
    count = count - (item.count or 1)
  end
  return merged
end

function ready.ungrouped(count)
  local returned = ready.oldest_in(keys.returned, count)
  if queue.counts.listed == 0 then
    return returned
  end
  local spans, gave_up_at = ready_list.spans(count)
  queue.behind = queue.behind or gave_up_at ~= nil
  return #returned > 0 and ready.merge(returned, spans, count) or spans
end

function ready.count()
  return queue.counts.listed + redis.call('ZCARD', keys.returned) + redis.call('ZCARD', keys.grouped)
end

-- When the oldest ready message became due; infinity if there is none.
function ready.oldest_due_at()
  local sorted, head = require 'sorted', ready_list.spans(1)[1]
  local listed = head and head.due_at or math.huge
  return math.min(listed, sorted.first_score(keys.returned), sorted.first_score(keys.grouped))
end

return ready
