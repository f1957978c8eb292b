#!lua flags=allow-oom
-- Reads a lock's first holders and waiters, as of now.
--   ARGV   name, address
--   Reply  how many hold, how many wait; each holder's capacity, fencing token, count, grant and
--          expiry; each waiter's capacity and arrival
local claims = require 'locks.claims'
local holders = require 'locks.holders'
local keys = require 'locks.keys'
local lock = require 'locks.lock'
local waiters = require 'locks.waiters'

local SHOWN = 100

waiters.drop_lapsed()
waiters.hand_over()
lock.save()

local holding, waiting = {}, {}
for i, id in ipairs(redis.call('ZRANGE', keys.holders, 0, SHOWN - 1)) do
  local claim = claims.load(id)
  holding[i] = { claim.capacity, claim.fence, math.max(1, claim.count), claim.since, holders.expiry(id) }
end
for i, id in ipairs(redis.call('ZRANGE', keys.waiters, 0, SHOWN - 1)) do
  local claim = claims.load(id)
  waiting[i] = { claim.capacity, claim.since }
end
return { redis.call('ZCARD', keys.holders), redis.call('ZCARD', keys.waiters), holding, waiting }
