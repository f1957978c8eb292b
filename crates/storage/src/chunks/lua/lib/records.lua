-- Finds and marks the records of single messages, by their addresses.
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

local byte, sub = string.byte, string.sub

local records = {}

function records.map_of(chunk)
  if maps.known[chunk] == nil then
    maps.load({ chunk })
  end
  return maps.known[chunk]
end

-- The map and position of an address, if a map has it.
function records.locate(address)
  local map = records.map_of(sub(address, 1, -2))
  local position = map and string.find(map.indexes, sub(address, -1), 1, true)
  return position and map, position
end

-- Counts in a chunk that has just been written, for messages that have envelopes.
function records.admit(manifest)
  marks.admit(manifest, marks.ENVELOPED)
  maps.touch(maps.uniform(manifest, marks.ENVELOPED))
end

-- A message's last error counts wherever its record does.
local function recount_errors(messages, first, last, was, mark)
  local bytes = 0
  for i = first, last do
    bytes = bytes + #messages[i].last_error
  end
  if bytes > 0 then
    marks.count(string.char(was), 0, -bytes)
    marks.count(mark, 0, bytes)
  end
end

function records.mark(messages, mark)
  local chunks, must_keep = {}, mark == marks.DEAD or mark == marks.LEAVING
  for i = 1, #messages do
    chunks[i] = sub(messages[i].address, 1, -2)
  end
  maps.load(chunks)
  local i = 1
  while i <= #messages do
    local map = maps.known[chunks[i]]
    local from = maps.position(map, byte(messages[i].address, -1))
    local first, to, was = i, from, byte(map.marks, from)
    -- Neighbours are marked together.
    while chunks[i + 1] == chunks[i]
      and byte(messages[i + 1].address, -1) == byte(map.indexes, to + 1)
      and byte(map.marks, to + 1) == was do
      i, to = i + 1, to + 1
    end
    if must_keep and not map.is_kept then
      require('chunks.kept').keep(map)
    end
    maps.mark(map, from, to, mark)
    recount_errors(messages, first, i, was, mark)
    i = i + 1
  end
end

-- Whether this script may still set a message aside, which may mean copying its whole chunk.
function records.afford_to_keep(message)
  local map = records.locate(message.address)
  local is_paid_for = map.is_kept or map.is_paid_for
  map.is_paid_for = queue.afford(is_paid_for and message.size or maps.size(map, 1, #map.marks))
  return map.is_paid_for
end

return records
