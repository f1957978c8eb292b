-- Decides which groups may deliver. The ring holds exactly those, so a receive never looks at a
-- blocked group. The ungrouped messages take their turn in it as the group ''.
local bulk = require 'bulk'
local clock = require 'clock'
local envelope = require 'queues.envelope'
local exhaustion = require 'queues.exhaustion'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'

local rules = queue.rules

local groups = {}

-- The first message of each FIFO group that was offered since the last review.
local offered_heads = {}

-- Appends to `ids` the first `count` in the group's line.
local function read_line(group, count, ids)
  local spots =
    redis.call('ZRANGEBYLEX', keys.lines, '[' .. group .. '\0', '(' .. group .. '\1', 'LIMIT', '0', bulk.digits(count))
  for i = 1, #spots do
    ids[#ids + 1] = string.sub(spots[i], -16)
  end
  return ids
end

-- How many more of a group's messages may be in flight.
local function headroom(group)
  if not rules.max_in_flight then
    return math.huge
  end
  return rules.max_in_flight - (redis.call('HGET', keys.busy, group) or 0)
end

-- A FIFO group offers its messages up to the first that is hidden. Those with no deliveries left
-- are offered apart from the others, so that they die only at the head of the line.
local function may_offer(message, head)
  if message.place ~= envelope.WAITING or exhaustion.is_exhausted(message) ~= exhaustion.is_exhausted(head) then
    return false
  end
  -- The queue's delay may have been raised since the message was sent.
  if message.receives == 0 and message.sent_at + rules.delay > clock.now then
    message.hidden_until = message.sent_at + rules.delay
    places.move({ message }, envelope.DELAYED)
    return false
  end
  return true
end

local function fifo_prefixes(lines)
  local offers, head, is_open = {}, nil, false
  for _, message in ipairs(lines) do
    if not head or head.group ~= message.group then
      head, is_open = message, true
      offered_heads[head.group] = head
    end
    is_open = is_open and may_offer(message, head)
    offers[#offers + 1] = is_open and message or nil
  end
  return offers
end

-- Up to `wanted` messages, or spans of them, that the groups in `turns` would deliver next. FIFO
-- drains one group before the next; otherwise they share what is wanted.
function groups.next_messages(turns, wanted)
  local share = rules.fifo and wanted or math.floor(wanted / #turns)
  local ids, ungrouped_at = {}, nil
  for _, group in ipairs(turns) do
    if #ids == wanted then
      break
    elseif group == '' then
      ungrouped_at = #ids
    else
      read_line(group, math.max(0, math.min(share, wanted - #ids, headroom(group))), ids)
    end
    places.touch(group)
  end
  local lines = envelope.load(keys.envelopes, ids)
  if ungrouped_at then
    for i, message in ipairs(require('queues.ready').ungrouped(share)) do
      table.insert(lines, ungrouped_at + i, message)
    end
  end
  return rules.fifo and fifo_prefixes(lines) or lines
end

-- Sends the groups of these messages to the back of the ring.
function groups.end_turns(messages)
  local turns = {}
  for i, message in ipairs(messages) do
    if i == 1 or messages[i - 1].group ~= message.group then
      bulk.add(turns, 'ZADD', keys.ring, bulk.digits(queue.next_serial()), message.group)
    end
  end
  bulk.run(turns)
end

local buried, buried_bytes = 0, 0

-- What this script may not bury is left in the ring, for a receive to find.
local function should_bury(head)
  return rules.fifo and head.place == envelope.WAITING and exhaustion.is_dead_before_receive(head)
    and buried < queue.STEP and buried_bytes < queue.BYTES_PER_SCRIPT
end

-- The first message in each group's line, by group. It reads only what this script does not know.
local function heads_of(touched)
  local heads, ids, unread = {}, {}, {}
  for _, group in ipairs(touched) do
    local offered = offered_heads[group]
    if offered and offered.place == envelope.IN_FLIGHT then
      heads[group] = offered
    elseif group ~= '' then
      read_line(group, 1, ids)
    end
  end
  for _, id in ipairs(ids) do
    local moved = places.moved[id]
    if moved then
      heads[moved.group] = moved
    else
      unread[#unread + 1] = id
    end
  end
  for _, head in ipairs((envelope.load(keys.envelopes, unread))) do
    heads[head.group] = head
  end
  return heads
end

local function may_deliver(group, head)
  if group == '' then
    local counts = queue.counts
    return (counts.listed > 0 and not (counts.pages > 0 and require('queues.ready').awaits_a_page()))
      or redis.call('EXISTS', keys.returned) == 1
  end
  -- A FIFO message dies only at the head of its line, so dead letters keep the group's order.
  while head and should_bury(head) do
    buried, buried_bytes = buried + 1, buried_bytes + head.size
    require('queues.dead').park({ head })
    head = heads_of({ group })[group]
  end
  return head ~= nil and head.place == envelope.WAITING and headroom(group) > 0
end

-- Brings the ring up to date with the messages that have moved.
function groups.review()
  if #places.touched == 0 then
    return
  end
  local heads, joining, leaving = heads_of(places.touched), {}, {}
  for _, group in ipairs(places.touched) do
    if may_deliver(group, heads[group]) then
      joining[#joining + 1] = bulk.digits(queue.next_serial())
      joining[#joining + 1] = group
    else
      leaving[#leaving + 1] = group
    end
  end
  if #joining > 0 then
    queue.wakes = queue.wakes + redis.call('ZADD', keys.ring, 'NX', unpack(joining))
  end
  if #leaving > 0 then
    redis.call('ZREM', keys.ring, unpack(leaving))
  end
  places.touched, offered_heads = {}, {}
end

-- No script that moves messages may end without both.
function groups.review_and_save()
  groups.review()
  queue.save()
end

return groups
