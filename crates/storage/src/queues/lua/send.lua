#!lua
-- Stores any messages, for several callers.
--   ARGV   the callers, packed: for each, the revision that its messages were checked against, 1 if
--          it may only repeat earlier sends, how many messages it has, and a header for each; then
--          as lib/intake.lua says
--   Reply  for each caller: nil if the settings have changed, nothing if it may not add what it
--          sent, else the id and the sequence number of each message; nil if there is no queue
local clock = require 'clock'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local intake = require 'queues.intake'
local places = require 'queues.places'
local queue = require 'queues.queue'

local now = clock.now
local due, delayed, new_memos = {}, {}, {}

local function earlier_copy(name)
  return new_memos[name] or require('queues.memos').get(name)
end

-- The name under which a deduplication id is noted, and the note if there is one.
local function find_memo(group, deduplication_id)
  -- Ids noted for the whole queue still count after a switch to deduplication per group.
  local name = 'sent  ' .. deduplication_id
  local earlier = earlier_copy(name)
  if not earlier and queue.rules.deduplicate_per_group then
    name = 'sent ' .. group .. ' ' .. deduplication_id
    earlier = earlier_copy(name)
  end
  return name, earlier
end

-- Returns the id and sequence number to answer with, or nothing if the message may not be added.
local function accept(may_add, id, size, due_at, group, deduplication_id)
  local memo_name, earlier
  if deduplication_id ~= '' then
    memo_name, earlier = find_memo(group, deduplication_id)
  end
  if earlier then
    return struct.unpack('>c16I6', earlier)
  elseif not may_add then
    return nil
  end

  local message = envelope.new(id, envelope.NEW, now, due_at, size)
  if group ~= '' then
    message.group, message.sequence = group, queue.next_serial()
  end
  if memo_name then
    new_memos[memo_name] = struct.pack('>c16I6', id, message.sequence)
  end
  message.hidden_until = due_at
  local list = due_at > now and delayed or due
  list[#list + 1] = message
  return id, message.sequence
end

intake.store(2)

local callers, replies, at = ARGV[1], {}, 1
while at <= #callers do
  local revision, repeats_only, count
  revision, repeats_only, count, at = struct.unpack('>c8BI2', callers, at)
  local reply, is_current, is_whole = {}, revision == queue.revision, true
  for i = 1, count do
    local id, size, delay, deliver_at, group, deduplication_id, answer, sequence
    id, size, delay, deliver_at, group, deduplication_id, at = struct.unpack('>c16I4I6I6ss', callers, at)
    if is_current then
      answer, sequence = accept(repeats_only == 0, id, size, math.max(now + delay, deliver_at), group, deduplication_id)
    end
    if answer ~= id then
      intake.refuse(id)
    end
    reply[2 * i - 1], reply[2 * i], is_whole = answer, sequence, is_whole and answer ~= nil
  end
  replies[#replies + 1] = is_current and (is_whole and reply or {})
end
if not queue.exists then
  return nil
end

queue.tally('sent', #due + #delayed)
places.make_ready(due)
places.move(delayed, envelope.DELAYED)
-- Last, so that a memo never stands for a message that was not stored.
for name, value in pairs(new_memos) do
  require('queues.memos').put(name, value)
end
groups.review_and_save()
return replies
