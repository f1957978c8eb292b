-- What a send does for the messages that have a group, a delay or a deduplication id. It is given
-- them as listed, and leaves listed those that need no envelope.
local answer_layout = require 'layouts.answer'
local clock = require 'clock'
local layout = require 'layouts.handling'
local maps = require 'chunks.maps'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'
local records = require 'chunks.records'
local unpack_all = require 'unpack_all'

local NO_ID = string.rep('\0', 16)
local now, rules = clock.now, queue.rules

-- The names under which a deduplication id may be noted; a new note takes the last.
-- Ids noted for the whole queue still count after a switch to deduplication per group.
local function memo_names(handling)
  local for_group = rules.deduplicate_per_group and 'sent ' .. handling.group .. ' ' .. handling.deduplication_id
  return 'sent  ' .. handling.deduplication_id, for_group or nil
end

-- Also returns the notes that exist for them, by name.
local function read(packed)
  local handlings, names = unpack_all(layout, packed), {}
  for _, handling in ipairs(handlings) do
    if handling.deduplication_id ~= '' then
      handling.for_queue, handling.for_group = memo_names(handling)
      names[#names + 1] = handling.for_queue
      names[#names + 1] = handling.for_group
    end
  end
  return handlings, #names > 0 and require('queues.memos').get_all(names) or {}
end

-- Adds the message to `waiting` or `delayed` if it needs an envelope. Returns its id and sequence.
local function accept(handling, waiting, delayed)
  -- As `needs_an_envelope` in intake.rs judged when it chose the message's chunk.
  if handling.group == '' and handling.delay + handling.deliver_at == 0 then
    return { id = handling.id, sequence = 0 }
  end
  local due_at = math.max(now + handling.delay, handling.deliver_at)
  local message = require('queues.envelope').listed(handling.id, handling.size, now, due_at)
  if handling.group ~= '' then
    message.group, message.sequence = handling.group, queue.next_serial()
  end
  message.hidden_until = due_at
  table.insert(due_at > now and delayed or waiting, message)
  return message
end

local function still_listed(manifests)
  local listed = {}
  for _, manifest in ipairs(manifests) do
    local map = maps.known[manifest.chunk]
    if string.find(map.marks, marks.LISTED, 1, true) then
      listed[#listed + 1] = manifest
    else
      map.is_listed = 0
    end
  end
  return listed
end

-- Returns an `Answer` (see intake.rs) for each, packed, and the manifests that are still to be listed.
return function(packed, manifests)
  for _, manifest in ipairs(manifests) do
    maps.uniform(manifest, marks.LISTED)
  end
  local handlings, notes = read(packed)
  local answers, waiting, delayed, new_notes, dropped = {}, {}, {}, {}, {}
  for i, handling in ipairs(handlings) do
    local earlier = handling.for_queue and (notes[handling.for_queue] or notes[handling.for_group])
    if earlier or handling.repeats_only == 1 then
      dropped[#dropped + 1] = { address = handling.id, last_error = '' }
      answers[i] = earlier or answer_layout.pack({ id = NO_ID, sequence = 0 })
    else
      answers[i] = answer_layout.pack(accept(handling, waiting, delayed))
      local name = handling.for_group or handling.for_queue
      if name then
        notes[name], new_notes[#new_notes + 1] = answers[i], name
      end
    end
  end

  records.mark(dropped, marks.GONE)
  if #waiting + #delayed > 0 then
    local envelope, places = require 'queues.envelope', require 'queues.places'
    places.move(waiting, envelope.WAITING)
    places.move(delayed, envelope.DELAYED)
    require('queues.groups').review()
  end
  if #new_notes > 0 then
    require('queues.memos').put_all(new_notes, notes, rules.deduplication_window)
  end
  queue.counts.sent = queue.counts.sent - #dropped
  return table.concat(answers), still_listed(manifests)
end
