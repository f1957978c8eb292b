-- The ready list: the messages to which nothing has happened since they were sent, a chunk to an
-- entry. It is read in *spans*, which are listed neighbours in one chunk.
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.ready_entry'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

-- A spot in the list is an entry's rank times this, plus an index.
local SPOTS_PER_ENTRY = 256
local LISTED_MARKS = marks.LISTED .. '+'

local ready_list = {}

-- The entries that this script has read, by rank from 0, and the list's length if it is known.
local entries, length = {}, math.huge

-- Lists chunks whose maps have listed marks; each also has `sent_at` and `due_at`.
function ready_list.append(listed)
  local packed = {}
  for i, map in ipairs(listed) do
    packed[i] = layout.pack(map)
    queue.needs_tending(queue.expires_at(map))
  end
  if #packed > 0 then
    redis.call('RPUSH', keys.ready, unpack(packed))
  end
end

local function read(rank, count)
  local page, ids = redis.call('LRANGE', keys.ready, rank, rank + count - 1), {}
  for i = 1, #page do
    page[i] = layout.unpack(page[i])
    ids[i] = page[i].chunk
  end
  maps.load(ids)
  for i, entry in ipairs(page) do
    entry.map, entry.rank = maps.find(entry.chunk) or maps.uniform(entry, marks.LISTED), rank + i - 1
    entries[entry.rank] = entry
  end
  if #page < count then
    length = rank + #page
  end
end

-- It has the fields that are read of any ready message, so the two can be merged.
local function span_of(entry, from, count)
  local size = maps.size(entry.map, from, from + count - 1)
  return { entry = entry, from = from, count = count, size = size, due_at = entry.due_at, group = '' }
end

-- Spans of up to `wanted` messages, from the head or from a spot. If it gives up among chunks whose
-- messages were all cancelled, it also returns the spot that it reached.
function ready_list.spans(wanted, spot)
  local rank, index = math.floor((spot or 0) / SPOTS_PER_ENTRY), (spot or 0) % SPOTS_PER_ENTRY
  local spans, page, emptied = {}, 2, 0
  while wanted > 0 and emptied < queue.STEP do
    if not entries[rank] and rank < length then
      read(rank, page)
      page = math.min(4 * page, queue.STEP)
    end
    local entry = entries[rank]
    if not entry then
      return spans
    end
    local from, to = string.find(entry.map.marks, LISTED_MARKS, maps.position(entry.map, index))
    emptied = emptied + (from and 0 or 1)
    while from and wanted > 0 do
      local count = math.min(to - from + 1, wanted)
      spans[#spans + 1], wanted = span_of(entry, from, count), wanted - count
      from, to = string.find(entry.map.marks, LISTED_MARKS, to + 1)
    end
    rank, index = rank + 1, 0
  end
  return spans, wanted > 0 and rank * SPOTS_PER_ENTRY or nil
end

-- The first `count` messages of a span, and the rest if there is any.
function ready_list.split(span, count)
  if count >= span.count then
    return span
  end
  return span_of(span.entry, span.from, count), span_of(span.entry, span.from + count, span.count - count)
end

-- The same ready messages, with each span spelled out. A listed one knows the spot that follows it.
function ready_list.expand(items)
  local envelope, messages = require 'queues.envelope', {}
  for _, item in ipairs(items) do
    local entry = item.entry
    if not entry then
      messages[#messages + 1] = item
    else
      for position = item.from, item.from + item.count - 1 do
        local message = envelope.listed(entry.map, position, entry.sent_at, entry.due_at)
        message.next_spot = entry.rank * SPOTS_PER_ENTRY + string.byte(message.id, -1) + 1
        messages[#messages + 1] = message
      end
    end
  end
  return messages
end

function ready_list.expire(span)
  maps.mark(span.entry.map, span.from, span.from + span.count - 1, marks.GONE)
  queue.tally('expired', span.count)
end

-- Entries leave only from the head. One that a cancel has emptied waits until it is there.
queue.before_saving(function()
  local spent = 0
  while entries[spent] and not string.find(entries[spent].map.marks, marks.LISTED, 1, true) do
    entries[spent].map.is_listed = 0
    maps.touch(entries[spent].map)
    spent = spent + 1
  end
  if spent > 0 then
    redis.call('LTRIM', keys.ready, spent, -1)
    if queue.counts.listed == 0 and spent < length and redis.call('EXISTS', keys.ready) == 1 then
      queue.needs_tending(clock.now)
    end
  end
  entries, length = {}, math.huge
end)

return ready_list
