-- What scripts know about a message. It is kept apart from the record, so that changing a
-- message's state never reads or rewrites its body. record.rs decodes the same format.
local envelope = {
  NO_LEASE = '\0\0\0\0\0\0\0\0',

  TIMEOUT_CHANGED = 1,
  REPLAYED = 2, -- given again, to a retry of the same attempt

  -- Where a live message is.
  NEW = 'N', -- in no index yet
  LISTED = 'L', -- a ticket in `ready`
  WAITING = 'W', -- in `returned` or `grouped`
  DELAYED = 'S',
  IN_FLIGHT = 'F',
  GONE = 'X',

  -- Why a message is in `dead`.
  DEAD = 'D',
  REDRIVEN = 'R', -- going back to its source
  MOVED = 'M', -- taken by a move task
  IN_TRANSIT = 'T', -- may already be in another queue
}

-- A ticket is the short envelope of a message to which nothing has happened yet, and is also how
-- every full envelope begins. plain.lua depends on where these fields lie.
local TICKET = '>I6I6c16I4'
local REST = '>c1c8 I4I4 I6I6I6 BI6 sss'
local FORMAT = TICKET .. REST

local function from_fields(sent_at, due_at, id, size, place, lease, receives, inherited,
    first_received_at, received_at, hidden_until, adjusted, sequence, group, source, bound_for)
  return {
    sent_at = sent_at,
    due_at = due_at, -- age and retention count from here
    id = id,
    size = size,
    place = place,
    lease = lease, -- names the latest delivery
    receives = receives,
    inherited = inherited, -- how many of `receives` happened in other queues
    first_received_at = first_received_at,
    received_at = received_at,
    hidden_until = hidden_until,
    adjusted = adjusted, -- TIMEOUT_CHANGED or REPLAYED, if that has happened to the delivery
    sequence = sequence,
    group = group,
    source = source, -- the queue that dead-lettered it
    bound_for = bound_for, -- the queue that a redrive or a move task sends it to
  }
end

function envelope.new(id, place, sent_at, due_at, size)
  return from_fields(sent_at, due_at, id, size, place, envelope.NO_LEASE, 0, 0, 0, 0, 0, 0, 0, '', '', '')
end

function envelope.pack(m)
  return struct.pack(FORMAT, m.sent_at, m.due_at, m.id, m.size, m.place, m.lease, m.receives, m.inherited,
    m.first_received_at, m.received_at, m.hidden_until, m.adjusted, m.sequence, m.group, m.source, m.bound_for)
end

function envelope.unpack(packed)
  return from_fields(struct.unpack(FORMAT, packed))
end

function envelope.pack_ticket(m)
  return struct.pack(TICKET, m.sent_at, m.due_at, m.id, m.size)
end

function envelope.unpack_ticket(ticket)
  local sent_at, due_at, id, size = struct.unpack(TICKET, ticket)
  return envelope.new(id, envelope.LISTED, sent_at, due_at, size)
end

-- What turns a ticket into the envelope of its first delivery.
function envelope.first_delivery(lease, now, hidden_until)
  return struct.pack(REST, envelope.IN_FLIGHT, lease, 1, 0, now, now, hidden_until, 0, 0, '', '', '')
end

-- The messages that `hash` holds of `ids`, in their order, and the same by id.
function envelope.load(hash, ids)
  local messages, by_id = {}, {}
  if #ids > 0 then
    local all_packed = redis.call('HMGET', hash, unpack(ids))
    for i = 1, #ids do
      if all_packed[i] and not by_id[ids[i]] then
        local message = envelope.unpack(all_packed[i])
        messages[#messages + 1] = message
        by_id[ids[i]] = message
      end
    end
  end
  return messages, by_id
end

-- How messages leave a script: a list of their envelopes, and a list of their records.
function envelope.with_records(hash, messages)
  local ids, envelopes = {}, {}
  for i, message in ipairs(messages) do
    ids[i], envelopes[i] = message.id, envelope.pack(message)
  end
  return { envelopes, #ids > 0 and redis.call('HMGET', hash, unpack(ids)) or {} }
end

return envelope
