-- The one move that a queue has under way: a batch from its outbox, bound for one other queue.
-- The two queues may be on different shards, so a mover claims the move here, has the target
-- accept it, and settles it here. An unsettled move is retried whole, under the same id.
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'

local move = {}

-- A move has an `id`, a `reason`, a `target`, its messages' `ids`, and `claimed_until`.
function move.load()
  local packed = redis.call('HGET', keys.meta, 'move')
  return packed and cmsgpack.unpack(packed) or nil
end

function move.save(current)
  redis.call('HSET', keys.meta, 'move', cmsgpack.pack(current))
end

-- The move's messages, less any that were purged, or that came back and died here again.
function move.messages(current)
  local messages = {}
  for _, message in ipairs((envelope.load(keys.dead_envelopes, current.ids))) do
    if message.place == envelope.IN_TRANSIT then
      messages[#messages + 1] = message
    end
  end
  return messages
end

-- When a mover should next come; infinity if there is nothing to carry.
function move.next_at()
  local current = move.load()
  if current then
    return current.claimed_until
  elseif redis.call('EXISTS', keys.outbox) == 0 then
    return math.huge
  end
  return dead.has_outgoing() and 0 or tonumber(redis.call('HGET', keys.meta, 'retry_at')) or 0
end

return move
