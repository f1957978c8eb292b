-- The visitors who were let in. A turn becomes a session when it is claimed.
local bulk = require 'bulk'
local keys = require 'rooms.keys'
local room = require 'rooms.room'
local sorted = require 'sorted'

-- The token that passes are bound to, when it was claimed (0 if not yet), and tickets redeemed.
local FORMAT = '>c8I6I4'

local now, rules = room.time, room.rules

local sessions = {}

function sessions.count()
  return redis.call('ZCOUNT', keys.admitted, now + 1, '+inf')
end

function sessions.begin(visitors, token)
  local adds, session = {}, struct.pack(FORMAT, token, 0, 0)
  for _, visitor in ipairs(visitors) do
    bulk.add(adds, 'HSET', keys.sessions, visitor, session)
    bulk.add(adds, 'ZADD', keys.admitted, now + rules.claim, visitor)
  end
  bulk.run(adds)
  room.lapses_at(now + rules.claim)
end

function sessions.find(visitor)
  local ends_at = tonumber(redis.call('ZSCORE', keys.admitted, visitor))
  if ends_at and ends_at > now then
    local token, claimed_at, redeemed = struct.unpack(FORMAT, redis.call('HGET', keys.sessions, visitor))
    return { visitor = visitor, ends_at = ends_at, token = token, claimed_at = claimed_at, redeemed = redeemed }
  end
end

function sessions.save(session)
  local packed = struct.pack(FORMAT, session.token, session.claimed_at, session.redeemed)
  redis.call('HSET', keys.sessions, session.visitor, packed)
end

-- Claims a turn, or slides a session's end.
function sessions.renew(session)
  if session.claimed_at == 0 then
    session.claimed_at = now
    sessions.save(session)
  end
  local ends_at = math.min(now + rules.session, session.claimed_at + (rules.max_session or math.huge))
  -- One page view is dozens of requests. Only the first need be written.
  if ends_at < session.ends_at or ends_at - session.ends_at > math.min(1000, rules.session / 100) then
    session.ends_at = ends_at
    redis.call('ZADD', keys.admitted, ends_at, session.visitor)
    room.lapses_at(ends_at)
  end
end

function sessions.remove(visitors)
  if #visitors > 0 then
    redis.call('ZREM', keys.admitted, unpack(visitors))
    redis.call('HDEL', keys.sessions, unpack(visitors))
  end
end

function sessions.drop_ended()
  sessions.remove(sorted.up_to(keys.admitted, now, room.STEP))
  room.lapses_at(sorted.first_score(keys.admitted))
end

return sessions
