-- Who holds the lock. A grant to a waiter lasts only briefly until its server collects it, so
-- one that goes to a waiter who has gone does not cost a whole lease.
local claims = require 'locks.claims'
local clock = require 'clock'
local hints = require 'hints'
local keys = require 'locks.keys'
local lock = require 'locks.lock'
local sorted = require 'sorted'

-- Long enough for two of a server's checks, in case the hint is lost.
local COLLECTION = 2500
-- A turn is kept for a caller who is between two requests. If that caller never comes back, no turn
-- is kept for this long. Callers who give up without saying so would otherwise always be ahead, and
-- the lock would go to nobody.
local IMPATIENCE = 10000

local now = clock.now

local holders = {}

function holders.have_room_for(capacity)
  local first = redis.call('ZRANGE', keys.holders, 0, 0)[1]
  return not first or (redis.call('ZCARD', keys.holders) < capacity and claims.load(first).capacity == capacity)
end

function holders.is_impatient()
  return (tonumber(redis.call('HGET', keys.meta, 'impatient_until')) or 0) > now
end

function holders.expiry(id)
  return tonumber(redis.call('ZSCORE', keys.holders, id))
end

function holders.set_expiry(claim, at)
  redis.call('ZADD', keys.holders, at, claim.id)
  lock.needs_tending(at)
  return at
end

-- The clock keeps tokens rising even if the counter is lost, and stays below 2^53 until 2255.
function holders.grant(claim)
  claim.fence = math.max((redis.call('GET', keys.fence) or 0) + 1, now * 1000)
  claim.since = now
  redis.call('SET', keys.fence, claim.fence)
end

function holders.await_collection(claim, deadline)
  claim.count = 0
  claims.save(claim)
  redis.call('SADD', keys.uncollected, claim.id)
  holders.set_expiry(claim, deadline or math.min(now + COLLECTION, claim.since + claim.lease))
end

-- The lease counts from the grant, unless that came between two of the caller's requests.
function holders.collect(claim)
  if claim.server == claims.NOBODY then
    claim.since = now
  end
  claim.count = 1
  claims.save(claim)
  return holders.set_expiry(claim, claim.since + claim.lease)
end

-- Collects a grant on its waiter's behalf. The reply that carries it may be lost, so it stays among
-- the uncollected, where the server's next check finds it.
function holders.collect_for_waiter(claim)
  redis.call('SADD', keys.uncollected, claim.id)
  return holders.collect(claim)
end

function holders.wake(claim)
  hints.wake_claim(claim.id, lock.address)
end

-- The live hold that a lease token names.
function holders.find(id, fence)
  local claim, expiry = claims.load(id), holders.expiry(id)
  if claim and claim.fence == tonumber(fence) and claim.count > 0 and expiry > now then
    return claim, expiry
  end
end

function holders.remove(claim)
  if claim.count == 0 then
    -- If its caller is still waiting after all, it must join the line again.
    holders.wake(claim)
    if claim.server == claims.NOBODY then
      redis.call('HSET', keys.meta, 'impatient_until', now + IMPATIENCE)
    end
  elseif claim.named == 1 then
    -- So that a late repeat of the acquire does not lock again.
    lock.memos.put('ended ' .. claim.id, '')
  end
  redis.call('SREM', keys.uncollected, claim.id)
  redis.call('ZREM', keys.holders, claim.id)
  redis.call('HDEL', keys.claims, claim.id)
end

function holders.drop_lapsed()
  for _, id in ipairs(sorted.up_to(keys.holders, now, lock.STEP)) do
    holders.remove(claims.load(id))
  end
end

return holders
