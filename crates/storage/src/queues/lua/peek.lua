#!lua flags=allow-oom
-- Reads a page of messages without receiving them.
--   ARGV   state, page size, how deep ready messages are paged, then the cursor: a position and
--          an id. The position is an offset for ready messages, and a score for the others.
--   Reply  the messages, and the next cursor's position if there may be more; nil if there is no queue
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  return nil
end
upkeep.run()
queue.save()

local ORPHANS_SKIPPED = 5000
local state, limit, depth, position, last_id = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]

local function ready_from(offset)
  local count, listed = offset + limit + 1, {}
  for _, message in ipairs(ready.tickets(count + math.min(queue.orphans, ORPHANS_SKIPPED))) do
    if #listed < count and not ready.is_orphan(message) then
      listed[#listed + 1] = message
    end
  end
  local ungrouped = ready.merge(ready.oldest_in(keys.returned, count), listed, count)
  return { unpack(ready.merge(ungrouped, ready.oldest_in(keys.grouped, count), count), offset + 1) }
end

-- Lua's own comparison of strings follows the server's locale, and Redis's order does not.
local function sorts_after(left, right)
  for i = 1, #left do
    if left:byte(i) ~= right:byte(i) then
      return left:byte(i) > right:byte(i)
    end
  end
  return false
end

-- The rank after the cursor's message, which may be gone and may share its score with many.
local function rank_after_cursor(index)
  local low = redis.call('ZCOUNT', index, '-inf', '(' .. ARGV[4])
  local high = redis.call('ZCOUNT', index, '-inf', ARGV[4])
  while low < high do
    local middle = math.floor((low + high) / 2)
    if sorts_after(redis.call('ZRANGE', index, middle, middle)[1], last_id) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

local index = ({ delayed = keys.delayed, inFlight = keys.in_flight, dead = keys.dead })[state]
local candidates
if index then
  local rank = rank_after_cursor(index)
  local ids = redis.call('ZRANGE', index, rank, rank + limit)
  candidates = envelope.load(state == 'dead' and keys.dead_envelopes or keys.envelopes, ids)
else
  candidates = ready_from(math.min(position, depth))
end

local page, bytes = {}, 0
for i, message in ipairs(candidates) do
  bytes = bytes + message.size
  if i > limit or bytes > queue.BYTES_PER_SCRIPT then
    break
  end
  page[i] = message
end

local next_position = false
if #page < #candidates and index then
  next_position = tonumber(redis.call('ZSCORE', index, page[#page].id))
elseif #page < #candidates and not index and position + #page < depth then
  next_position = position + #page
end
return { envelope.with_records(state == 'dead' and keys.dead_records or keys.records, page), next_position }
