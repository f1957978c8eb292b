#!lua flags=allow-oom
-- Removes all of a deleted tenant's lock.
--   ARGV   name, address
--   Reply  1
local keys = require 'locks.keys'
local lock = require 'locks.lock'

redis.call('UNLINK', keys.claims, keys.holders, keys.uncollected, keys.waiters, keys.deadlines, keys.memos,
  keys.memo_expiry)
lock.save()
return 1
