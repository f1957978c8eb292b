#!lua flags=allow-oom
-- Ends every hold, and passes the lock to the next waiter.
--   ARGV   name, address
--   Reply  1 if holders are left for a further call, else 0
local claims = require 'locks.claims'
local holders = require 'locks.holders'
local keys = require 'locks.keys'
local lock = require 'locks.lock'
local waiters = require 'locks.waiters'

for _, id in ipairs(redis.call('ZRANGE', keys.holders, 0, lock.STEP - 1)) do
  holders.remove(claims.load(id))
end
local has_more = redis.call('EXISTS', keys.holders)
if has_more == 0 then
  waiters.hand_over()
end
lock.save()
return has_more
