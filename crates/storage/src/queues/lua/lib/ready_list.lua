-- Reads the ready list: the messages to which nothing has happened since they were sent, a chunk to
-- an entry. It gives *spans*, which are listed neighbours in one chunk. A span has the fields that are
-- read of any ready message, so the two can be merged. It reads only up to the first entry that is
-- paged out; see spill/lua/lib/pages.lua.
local keys = require 'queues.keys'
local layout = require 'layouts.ready_entry'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

local ready_list = {
  -- The entries that this script has read, by rank from 1, and the list's length if it is known.
  entries = {},
  length = math.huge,
  -- A script that has saved may set this, with the two above as they begin, to read another part.
  key = nil,
}

local function head()
  return queue.counts.pages > 0 and keys.front or keys.ready
end

local function read(rank, count)
  local key = ready_list.key or head()
  local page = redis.call('LRANGE', key, string.format('%d', rank - 1), string.format('%d', rank + count - 2))
  for i = 1, #page do
    local entry = layout.unpack(page[i])
    entry.rank, ready_list.entries[rank + i - 1], page[i] = rank + i - 1, entry, entry.chunk
  end
  maps.load(page)
  for i = 1, #page do
    local entry = ready_list.entries[rank + i - 1]
    entry.map = maps.known[entry.chunk] or maps.uniform(entry, marks.LISTED)
  end
  if #page < count then
    ready_list.length = rank + #page - 1
  end
end

function ready_list.span(entry, from, count)
  local size = maps.size(entry.map, from, from + count - 1)
  return { entry = entry, from = from, count = count, size = size, due_at = entry.due_at, group = '' }
end

-- Spans of up to `wanted` messages, from the head or from an index in the entry of a rank. If it gives
-- up among chunks whose messages were all cancelled, it also returns the rank that it reached.
function ready_list.spans(wanted, rank, index)
  local entries, spans, page, emptied = ready_list.entries, {}, 2, 0
  rank = rank or 1
  while wanted > 0 and emptied < queue.STEP do
    if not entries[rank] and rank <= ready_list.length then
      read(rank, page)
      page = math.min(4 * page, queue.STEP)
    end
    local entry = entries[rank]
    if not entry then
      return spans
    end
    local from, to = string.find(entry.map.marks, marks.LISTED .. '+', index and maps.position(entry.map, index))
    emptied = emptied + (from and 0 or 1)
    while from and wanted > 0 do
      local count = math.min(to - from + 1, wanted)
      spans[#spans + 1], wanted = ready_list.span(entry, from, count), wanted - count
      from, to = string.find(entry.map.marks, marks.LISTED .. '+', to + 1)
    end
    rank, index = rank + 1, nil
  end
  return spans, wanted > 0 and rank or nil
end

-- Entries leave only from the head. One that a cancel has emptied waits until it is there.
queue.savers[#queue.savers + 1] = function()
  local entries, spent = ready_list.entries, 0
  while entries[spent + 1] and not string.find(entries[spent + 1].map.marks, marks.LISTED, 1, true) do
    spent = spent + 1
    entries[spent].map.is_listed = 0
    maps.touch(entries[spent].map)
  end
  if spent > 0 then
    redis.call('LTRIM', head(), string.format('%d', spent), '-1')
    queue.counts.first_entry = queue.counts.first_entry + spent
    -- Whatever is left then was emptied by cancels.
    if queue.counts.listed == 0
      and (queue.counts.pages > 0 or (spent < ready_list.length and redis.call('EXISTS', keys.ready) == 1)) then
      queue.needs_tending(require('clock').now)
    end
    ready_list.entries, ready_list.length = {}, math.huge
  end
end

return ready_list
