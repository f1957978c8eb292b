-- Decides which groups may deliver. The ring holds exactly those, so a receive never looks at a
-- blocked group. The ungrouped messages take their turn in it as the group ''.
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'
local ready = require 'queues.ready'

local rules = queue.rules

local groups = {}

local function front_of_line(group, count)
  local ids = redis.call('ZRANGEBYLEX', keys.lines, '[' .. group .. '\0', '(' .. group .. '\1', 'LIMIT', 0, count)
  for i, spot in ipairs(ids) do
    ids[i] = string.sub(spot, -16)
  end
  return (envelope.load(keys.envelopes, ids))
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
local function fifo_prefix(line)
  local prefix = {}
  for i, message in ipairs(line) do
    if message.place ~= envelope.WAITING or queue.is_exhausted(message) ~= queue.is_exhausted(line[1]) then
      break
    end
    -- The queue's delay may have been raised since the message was sent.
    if message.receives == 0 and message.sent_at + rules.delay > clock.now then
      message.hidden_until = message.sent_at + rules.delay
      places.move({ message }, envelope.DELAYED)
      break
    end
    prefix[i] = message
  end
  return prefix
end

-- Up to `count` messages that the group would deliver next.
function groups.next_messages(group, count)
  places.touch(group)
  if group == '' then
    return ready.ungrouped(count)
  end
  local line = front_of_line(group, math.max(0, math.min(count, headroom(group))))
  return rules.fifo and fifo_prefix(line) or line
end

function groups.send_to_back(group)
  redis.call('ZADD', keys.ring, 'XX', queue.next_serial(), group)
end

local buried, buried_bytes = 0, 0

-- What this script may not bury is left in the ring, for a receive to find.
local function should_bury(head)
  return rules.fifo and head.place == envelope.WAITING and queue.dies_unasked(head)
    and buried < queue.STEP and buried_bytes < queue.BYTES_PER_SCRIPT
end

local function may_deliver(group)
  if group == '' then
    return redis.call('EXISTS', keys.ready, keys.returned) > 0
  end
  local head = front_of_line(group, 1)[1]
  -- A FIFO message dies only at the head of its line, so dead letters keep the group's order.
  while head and should_bury(head) do
    buried, buried_bytes = buried + 1, buried_bytes + head.size
    dead.park({ head }, envelope.DEAD)
    head = front_of_line(group, 1)[1]
  end
  return head ~= nil and head.place == envelope.WAITING and headroom(group) > 0
end

-- Brings the ring up to date with the messages that have moved.
function groups.review()
  for _, group in ipairs(places.touched) do
    if may_deliver(group) then
      queue.wakes = queue.wakes + redis.call('ZADD', keys.ring, 'NX', queue.next_serial(), group)
    else
      redis.call('ZREM', keys.ring, group)
    end
  end
  places.touched = {}
end

-- Every script that moves messages ends with this.
function groups.review_and_save()
  groups.review()
  queue.save()
end

return groups
