-- Serves several callers' attempts, in order: each collects its grant, takes a free lock, joins
-- the line, or gives up. An attempt can be repeated at any time, and changes nothing twice.
--   ARGV   name, address, the server's id, then for each, packed: the claim's id, the attempt's id,
--          and unless its caller has gone: capacity, lease, how much longer it waits, 1 if it has a
--          request id, what the tenant's limits allow it to add
--   Reply  for each: 'granted' with the fencing token, the lease's end and the hold count; or
--          'busy', 'ended' (its hold is over), 'other mode', 'crowded' or 'over quota'
local claims = require 'locks.claims'
local clock = require 'clock'
local holders = require 'locks.holders'
local keys = require 'locks.keys'
local lock = require 'locks.lock'
local waiters = require 'locks.waiters'

local MOST_WAITERS = 100000
-- See `MayAdd` in acquire.rs.
local NOTHING, A_CLAIM = 0, 1
local now, server = clock.now, ARGV[3]

local function collect(claim, attempt)
  local expiry = holders.expiry(claim.id)
  if claim.count == 0 then
    claim.attempt = attempt.id
    expiry = holders.collect(claim)
  elseif claim.attempt ~= attempt.id then
    -- Two calls have now been told, so neither may take the grant back.
    claim.attempt = claims.NOBODY
    claims.save(claim)
  end
  redis.call('SREM', keys.uncollected, claim.id)
  return { 'granted', claim.fence, expiry, claim.count }
end

local function wait(claim, attempt)
  local deadline = now + attempt.wait + waiters.GRACE
  -- Of two calls with one request id, the one that waits longer speaks for the place.
  if claim.attempt == attempt.id or deadline >= (waiters.deadline(claim.id) or 0) then
    claim.attempt, claim.server = attempt.id, server
    waiters.vouch_for(server)
    waiters.keep(claim, deadline)
  end
end

local function seek(claim, attempt)
  if claim and claim.capacity ~= attempt.claim.capacity then
    return { 'other mode' }
  elseif claim and claim.fence > 0 then
    return holders.expiry(claim.id) > now and collect(claim, attempt) or { 'ended' }
  elseif not claim then
    if attempt.claim.named == 1 and lock.memos.get('ended ' .. attempt.claim.id) then
      return { 'ended' }
    end
    if attempt.may_add == NOTHING or (attempt.may_add == A_CLAIM and redis.call('EXISTS', keys.claims) == 0) then
      return { 'over quota' }
    end
    claim = attempt.claim
    local length = redis.call('ZCARD', keys.waiters)
    if length == 0 and holders.have_room_for(claim.capacity) then
      holders.grant(claim)
      return collect(claim, attempt)
    elseif attempt.wait == 0 then
      return { 'busy' }
    elseif length >= MOST_WAITERS then
      return { 'crowded' }
    end
  end

  if attempt.wait > 0 then
    wait(claim, attempt)
  elseif claim.attempt == attempt.id or claim.attempt == claims.NOBODY then
    waiters.end_wait(claim)
  end
  return { 'busy' }
end

local function withdraw(claim, attempt_id)
  if claim and claim.attempt == attempt_id then
    if claim.fence == 0 then
      waiters.end_wait(claim)
    elseif claim.named == 0 then
      holders.remove(claim)
    else
      holders.await_collection(claim)
    end
  end
  return { 'busy' }
end

return function(conditions)
  waiters.hand_over()
  local replies = {}
  for i = 4, #ARGV do
    local id, attempt_id, terms_at = struct.unpack('>c32c8', ARGV[i])
    if terms_at > #ARGV[i] then
      replies[i - 3] = withdraw(claims.load(id), attempt_id)
    else
      local capacity, lease, wait_for, named, may_add = struct.unpack('>I4I4I4BB', ARGV[i], terms_at)
      local attempt = { id = attempt_id, wait = wait_for, may_add = conditions.is_store_full and NOTHING or may_add }
      attempt.claim = {
        id = id, capacity = capacity, lease = lease, named = named,
        attempt = attempt_id, server = server, since = now, fence = 0, count = 0,
      }
      replies[i - 3] = seek(claims.load(id), attempt)
    end
  end
  waiters.hand_over()
  lock.save()
  return replies
end
