#!lua flags=allow-oom
-- A server's regular word on a lock for which it has waiters: it is alive, and wants to know of
-- any grant whose hint it missed.
--   ARGV   name, address, the server's id
--   Reply  1 if the server had counted as dead, so that it may have lost places; the ids of grants
--          that are yet to be collected
local keys = require 'locks.keys'
local lock = require 'locks.lock'
local waiters = require 'locks.waiters'

local was_alive = waiters.is_server_alive(ARGV[3])
waiters.vouch_for(ARGV[3])
waiters.hand_over()
lock.save()
return { was_alive and 0 or 1, redis.call('SRANDMEMBER', keys.uncollected, 5 * lock.STEP) }
