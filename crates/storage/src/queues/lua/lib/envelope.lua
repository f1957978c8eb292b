-- A message as scripts see it: a table with the fields of `Envelope` in format/envelope.rs.
local layout = require 'layouts.envelope'
local maps = require 'chunks.maps'

local envelope = {
  NO_LEASE = '\0\0\0\0\0\0\0\0',

  -- What `adjusted` may say of a delivery.
  TIMEOUT_CHANGED = 1,
  REPLAYED = 2, -- given again, to a retry of the same attempt
  FAILED = 3,

  -- Where a message is. In the first two places it has no stored envelope.
  LISTED = 'L',
  IN_RUN = 'R',
  WAITING = 'W', -- in `returned` or `grouped`
  DELAYED = 'S',
  IN_FLIGHT = 'F',
  NOWHERE = 'X', -- not live: deleted, dead, leaving, or still to be taken in

  pack = layout.pack,
  unpack = layout.unpack,
}

-- A message as it was sent.
function envelope.listed(id, size, sent_at, due_at)
  return {
    id = id,
    address = id,
    size = size,
    place = envelope.LISTED,
    lease = envelope.NO_LEASE,
    receives = 0,
    inherited = 0,
    sent_at = sent_at,
    due_at = due_at,
    first_received_at = 0,
    received_at = 0,
    hidden_until = 0,
    adjusted = 0,
    sequence = 0,
    group = '',
    source = '',
    last_error = '',
  }
end

-- The same, for a position in a chunk. `times` has `sent_at` and `due_at`.
function envelope.at(map, position, times)
  local id = map.chunk .. string.sub(map.indexes, position, position)
  return envelope.listed(id, maps.size(map, position, position), times.sent_at, times.due_at)
end

-- The messages that `hash` holds of `ids`, in their order, and the same by id.
function envelope.load(hash, ids)
  local messages, by_id = {}, {}
  if #ids > 0 then
    local all_packed = redis.call('HMGET', hash, unpack(ids))
    for i = 1, #ids do
      if all_packed[i] and not by_id[ids[i]] then
        local message = layout.unpack(all_packed[i])
        messages[#messages + 1] = message
        by_id[ids[i]] = message
      end
    end
  end
  return messages, by_id
end

-- Makes a message as it was before its latest delivery.
function envelope.undo_delivery(message)
  message.lease, message.receives = envelope.NO_LEASE, message.receives - 1
  if message.receives == 0 then
    message.first_received_at = 0
  end
end

function envelope.pack_each(messages)
  local packed = {}
  for i = 1, #messages do
    packed[i] = layout.pack(messages[i])
  end
  return packed
end

return envelope
