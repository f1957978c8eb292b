-- Reads a queue's messages as format 1 stored them, a step at a time.
--
-- Each had a record of its own. One that nothing had happened to had a ticket in the ready list,
-- and any other an envelope. Dead letters and leaving messages shared `dead`.
local keys = require 'queues.keys'

local MESSAGES_PER_STEP = 500
local BYTES_PER_STEP = 2 * 1024 * 1024
local TICKET = '>I6I6c16I4'
local ENVELOPE = TICKET .. 'c1c8 I4I4 I6I6I6 BI6 sss'
local FIELDS = {
  'sent_at', 'due_at', 'id', 'size', 'place', 'lease', 'receives', 'inherited', 'first_received_at', 'received_at',
  'hidden_until', 'adjusted', 'sequence', 'group', 'source', 'target',
}
-- A stage, a rank in its index, and how many steps have been taken.
local CURSOR = '>BI6I6'

local format_1 = {
  FIRST_CURSOR = struct.pack(CURSOR, 1, 0, 0),
  -- In the order of `OLD_PARTS` in mod.rs. The last four have names that format 2 uses too.
  keys = {
    records = KEYS[42],
    dead_records = KEYS[43],
    guests = KEYS[44],
    outbox = KEYS[45],
    ready = KEYS[46],
    envelopes = KEYS[47],
    dead_envelopes = KEYS[48],
    arrivals = KEYS[49],
  },
}
local old = format_1.keys

-- Messages are taken in the order of their indexes, so that those in one chunk leave together.
local STAGES = {
  { kind = 'tickets', records = old.records },
  { kind = 'live', records = old.records, envelopes = old.envelopes, index = keys.returned },
  { kind = 'live', records = old.records, envelopes = old.envelopes, index = keys.grouped },
  { kind = 'live', records = old.records, envelopes = old.envelopes, index = keys.delayed },
  { kind = 'live', records = old.records, envelopes = old.envelopes, index = keys.in_flight },
  { kind = 'parked', records = old.dead_records, envelopes = old.dead_envelopes, index = keys.dead },
}

local function read(format, packed)
  local message, values = { last_error = '' }, { struct.unpack(format, packed) }
  for i = 1, #values - 1 do
    message[FIELDS[i]] = values[i]
  end
  return message
end

local function packed_messages(stage, rank)
  if not stage.index then
    return redis.call('LRANGE', old.ready, 0, MESSAGES_PER_STEP - 1)
  end
  local ids = redis.call('ZRANGE', stage.index, rank, rank + MESSAGES_PER_STEP - 1)
  return #ids > 0 and redis.call('HMGET', stage.envelopes, unpack(ids)) or ids
end

-- The next messages, with their ids and stage; nil if none is left. `cursor_after` gives the cursor
-- that follows, given how many of them are still in the stage's index.
function format_1.step_at(cursor)
  local first_stage, rank, steps = struct.unpack(CURSOR, cursor)
  for number = first_stage, #STAGES do
    local stage, messages, ids, bytes = STAGES[number], {}, {}, 0
    for i, packed in ipairs(packed_messages(stage, rank)) do
      local message = read(stage.index and ENVELOPE or TICKET, packed)
      bytes = bytes + message.size
      if i > 1 and bytes > BYTES_PER_STEP then
        break
      end
      messages[i], ids[i] = message, message.id
    end
    if #messages > 0 then
      local function cursor_after(still_indexed)
        return struct.pack(CURSOR, number, rank + still_indexed, steps + 1)
      end
      return { stage = stage, messages = messages, ids = ids, cursor_after = cursor_after }
    end
    rank = 0
  end
end

-- The one batch that was on its way to another queue: its `id`, `reason` and `target`.
function format_1.move()
  local packed = redis.call('HGET', keys.meta, 'move')
  return packed and cmsgpack.unpack(packed) or nil
end

return format_1
