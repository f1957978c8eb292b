#!lua
-- Stores the messages of several callers.
--   ARGV   for each caller: the revision that its messages were checked against, how many there
--          are, 1 if it may only repeat earlier sends, then a header and a record for each
--   Reply  for each caller: nil if the settings have changed, nothing if it may not add what it
--          sent, else the id and the sequence number of each message; nil if there is no queue
local bulk = require 'bulk'
local clock = require 'clock'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local memos = require 'queues.memos'
local places = require 'queues.places'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local now = clock.now
local records, due, delayed, new_memos = {}, {}, {}, {}

local function earlier_copy(name)
  return new_memos[name] or memos.get(name)
end

local function accept(header, record, repeats_only)
  local id, delay, deliver_at, group, deduplication_id = struct.unpack('>c16I6I6ss', header)

  local memo_name
  if deduplication_id ~= '' then
    -- Ids noted for the whole queue still count after a switch to deduplication per group.
    memo_name = 'sent  ' .. deduplication_id
    local earlier = earlier_copy(memo_name)
    if not earlier and queue.rules.deduplicate_per_group then
      memo_name = 'sent ' .. group .. ' ' .. deduplication_id
      earlier = earlier_copy(memo_name)
    end
    if earlier then
      return struct.unpack('>c16I6', earlier)
    end
  end

  if repeats_only then
    return nil
  end

  local message = envelope.new(id, envelope.NEW, now, math.max(now + delay, deliver_at), #record)
  if group ~= '' then
    message.group, message.sequence = group, queue.next_serial()
  end
  if memo_name then
    new_memos[memo_name] = struct.pack('>c16I6', id, message.sequence)
  end
  message.hidden_until = message.due_at
  bulk.add(records, 'HSET', keys.records, id, record)
  table.insert(message.due_at > now and delayed or due, message)
  return id, message.sequence
end

local replies, at = {}, 1
while at <= #ARGV do
  local reply, count = false, tonumber(ARGV[at + 1])
  if ARGV[at] == queue.revision then
    reply = {}
    for i = 1, count do
      local id, sequence = accept(ARGV[at + 2 * i + 1], ARGV[at + 2 * i + 2], ARGV[at + 2] == '1')
      if not id then
        reply = {}
        break
      end
      reply[2 * i - 1], reply[2 * i] = id, sequence
    end
  end
  replies[#replies + 1] = reply
  at = at + 3 + 2 * count
end

bulk.run(records)
queue.tally('sent', #due + #delayed)
places.make_ready(due)
places.move(delayed, envelope.DELAYED)
-- Last, so that a memo never stands for a message that was not stored.
for name, value in pairs(new_memos) do
  memos.put(name, value)
end
groups.review_and_save()
return replies
