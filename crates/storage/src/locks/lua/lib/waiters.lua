-- Who waits for the lock, and the one place where it is handed over.
--
-- Waiters do not each prove that they are alive. Their server does, once for all of them, so
-- those of a dead server all lapse together.
local claims = require 'locks.claims'
local clock = require 'clock'
local holders = require 'locks.holders'
local keys = require 'locks.keys'
local lock = require 'locks.lock'
local sorted = require 'sorted'

-- A server vouches once a second.
local SERVER_SILENCE = 3000

local now = clock.now

local waiters = {
  -- How long a place outlasts its wait, for a repeat with the same request id.
  GRACE = 3000,
}

function waiters.is_server_alive(server)
  return (tonumber(redis.call('ZSCORE', keys.servers, server)) or 0) > now
end

function waiters.vouch_for(server)
  redis.call('ZADD', keys.servers, now + SERVER_SILENCE, server)
  redis.call('HDEL', keys.meta, 'excused')
end

-- When every server has gone silent at once, it may be the store that stalled. They are excused
-- once, so that the first to be heard again does not cost the others' waiters their places.
local function excuse_a_stall()
  local latest = tonumber(redis.call('ZRANGE', keys.servers, -1, -1, 'WITHSCORES')[2])
  if latest and latest <= now and redis.call('EXISTS', keys.waiters) == 1
    and redis.call('HSETNX', keys.meta, 'excused', 1) == 1 then
    for _, server in ipairs(redis.call('ZRANGE', keys.servers, 0, lock.STEP)) do
      redis.call('ZADD', keys.servers, now + SERVER_SILENCE, server)
    end
  end
end

excuse_a_stall()

function waiters.deadline(id)
  return tonumber(redis.call('ZSCORE', keys.deadlines, id))
end

-- Puts a claim at the back of the line, or updates it where it stands.
function waiters.keep(claim, deadline)
  lock.serial = lock.serial + 1
  claims.save(claim)
  redis.call('ZADD', keys.deadlines, deadline, claim.id)
  redis.call('ZADD', keys.waiters, 'NX', lock.serial, claim.id)
  lock.needs_tending(deadline)
end

local function leave_line(id)
  redis.call('ZREM', keys.waiters, id)
  redis.call('ZREM', keys.deadlines, id)
end

function waiters.remove(id)
  leave_line(id)
  redis.call('HDEL', keys.claims, id)
end

-- A wait has ended with no grant. Only a caller who can come back keeps the place.
function waiters.end_wait(claim)
  if claim.named == 1 then
    claim.attempt, claim.server = claims.NOBODY, claims.NOBODY
    waiters.keep(claim, now + waiters.GRACE)
  else
    waiters.remove(claim.id)
  end
end

function waiters.has_gone(claim)
  if waiters.deadline(claim.id) <= now then
    return true
  elseif claim.server == claims.NOBODY then
    return holders.is_impatient()
  end
  return not waiters.is_server_alive(claim.server)
end

function waiters.drop_lapsed()
  for _, id in ipairs(sorted.up_to(keys.deadlines, now, lock.STEP)) do
    waiters.remove(id)
  end
  redis.call('ZREMRANGEBYSCORE', keys.servers, '-inf', now)
end

-- Ends lapsed leases, then grants the lock from the head of the line for as long as it fits.
-- Nobody passes the head, so a waiting writer holds back the readers behind it.
-- If an exclusive grant goes to a waiter on `server`, it is returned, for that server to pass on.
function waiters.hand_over(server)
  holders.drop_lapsed()
  for _ = 1, lock.STEP do
    local id = redis.call('ZRANGE', keys.waiters, 0, 0)[1]
    if not id then
      return
    end
    local claim = claims.load(id)
    if waiters.has_gone(claim) then
      waiters.remove(id)
      holders.wake(claim) -- in case its server was only slow
    elseif holders.have_room_for(claim.capacity) then
      holders.grant(claim)
      if claim.server == server and claim.capacity == 1 then
        local expiry = holders.collect_for_waiter(claim)
        leave_line(id)
        return { id, claim.attempt, claim.fence, expiry }
      end
      holders.await_collection(claim, claim.server == claims.NOBODY and waiters.deadline(id))
      leave_line(id)
      holders.wake(claim)
    else
      return
    end
  end
  lock.needs_tending(now)
end

return waiters
