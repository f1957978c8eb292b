-- Reads the ready messages that are not reached through a group. An *item* is one message that
-- has an envelope, or a span of the ready list.
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local ready_list = require 'queues.ready_list'
local sorted = require 'sorted'

local ready = {}

-- The oldest `count` messages of `returned` or `grouped`.
function ready.oldest_in(index, count, skipped)
  return (envelope.load(keys.envelopes, redis.call('ZRANGE', index, skipped or 0, (skipped or 0) + count - 1)))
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
    merged[#merged + 1] = (item.count or 1) > count and ready_list.span(item.entry, item.from, count) or item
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

-- The same messages, with each span spelled out. Those that were in a span have its `entry`.
function ready.expand(items)
  local messages = {}
  for _, item in ipairs(items) do
    local entry = item.entry
    if not entry then
      messages[#messages + 1] = item
    else
      for position = item.from, item.from + item.count - 1 do
        local message = envelope.at(entry.map, position, entry)
        message.entry, messages[#messages + 1] = entry, message
      end
    end
  end
  return messages
end

function ready.expire(span)
  maps.mark(span.entry.map, span.from, span.from + span.count - 1, marks.GONE)
  queue.counts.expired = queue.counts.expired + span.count
end

function ready.count()
  return queue.counts.listed + redis.call('ZCARD', keys.returned) + redis.call('ZCARD', keys.grouped)
end

-- When the oldest ready message that is not paged out became due; infinity if there is none.
function ready.oldest_due_at()
  local head = ready_list.spans(1)[1]
  local listed = head and head.due_at or math.huge
  return math.min(listed, sorted.first_score(keys.returned), sorted.first_score(keys.grouped))
end

-- Whether the next listed message, if there is one, is paged out.
function ready.awaits_a_page()
  if queue.counts.pages == 0 then
    return false
  end
  local spans, gave_up_at = ready_list.spans(1)
  return #spans == 0 and not gave_up_at
end

return ready
