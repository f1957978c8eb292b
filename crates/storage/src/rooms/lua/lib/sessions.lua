-- The visitors who were let in. A turn becomes a session when it is claimed.
local bulk = require 'bulk'
local keys = require 'rooms.keys'
local line = require 'rooms.line'
local room = require 'rooms.room'
local sorted = require 'sorted'
local turnover = require 'rooms.turnover'

-- The token that passes are bound to, when it was claimed (0 if not yet), and tickets redeemed.
local FORMAT = '>c8I6I4'
-- Follows that until the visitor has been told of their turn: their score in line, and when they were
-- last heard from.
local PLACE_FORMAT = '>dI6'

local now, rules = room.time, room.rules

local sessions = {}

function sessions.count()
  return redis.call('ZCOUNT', keys.admitted, now + 1, '+inf')
end

function sessions.begin(visitors, token)
  local adds, session = {}, struct.pack(FORMAT, token, 0, 0)
  for _, visitor in ipairs(visitors) do
    local score, seen = line.place_of(visitor)
    local place = score and struct.pack(PLACE_FORMAT, score, seen) or ''
    bulk.add(adds, 'HSET', keys.sessions, visitor, session .. place)
    bulk.add(adds, 'ZADD', keys.admitted, now + rules.claim, visitor)
  end
  turnover.bring_up_to_date()
  bulk.run(adds)
  room.lapses_at(now + rules.claim)
end

-- Finds one that has ended too, until it is removed.
local function read(visitor, ends_after)
  local ends_at = tonumber(redis.call('ZSCORE', keys.admitted, visitor))
  if ends_at and ends_at > ends_after then
    local session, packed = { visitor = visitor, ends_at = ends_at }, redis.call('HGET', keys.sessions, visitor)
    local rest
    session.token, session.claimed_at, session.redeemed, rest = struct.unpack(FORMAT, packed)
    if rest <= #packed then
      session.score, session.seen = struct.unpack(PLACE_FORMAT, packed, rest)
    end
    return session
  end
end

function sessions.find(visitor)
  return read(visitor, now)
end

-- From then on, the visitor counts as told.
function sessions.save(session)
  local packed = struct.pack(FORMAT, session.token, session.claimed_at, session.redeemed)
  redis.call('HSET', keys.sessions, session.visitor, packed)
  session.score = nil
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

local function remove(session)
  local began_at = session.claimed_at > 0 and session.claimed_at or session.ends_at - rules.claim
  turnover.bring_up_to_date()
  turnover.note_freed(math.max(0, math.min(now, session.ends_at) - began_at))
  redis.call('ZREM', keys.admitted, session.visitor)
  redis.call('HDEL', keys.sessions, session.visitor)
end

function sessions.remove(visitor)
  local session = read(visitor, -math.huge)
  if session then
    remove(session)
  end
end

-- A visitor who never heard of a turn that has lapsed goes back among those who were stepped over.
function sessions.drop_if_ended(visitor)
  local session = read(visitor, -math.huge)
  if session and session.ends_at <= now then
    remove(session)
    if session.score then
      line.put_back(visitor, session.score, session.seen)
    end
  end
end

function sessions.drop_ended()
  for _, visitor in ipairs(sorted.up_to(keys.admitted, now, room.STEP)) do
    sessions.drop_if_ended(visitor)
  end
  room.lapses_at(sorted.first_score(keys.admitted))
end

return sessions
