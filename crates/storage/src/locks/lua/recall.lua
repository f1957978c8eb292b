#!lua flags=allow-oom
-- Takes back a grant that a release collected for a waiter whom its server could not find. Unless
-- the waiter has come for it meanwhile, it becomes an ordinary uncollected grant, and soon lapses.
--   ARGV   name, address, the claim's id, its fencing token
--   Reply  1
local holders = require 'locks.holders'
local keys = require 'locks.keys'
local lock = require 'locks.lock'

local claim = holders.find(ARGV[3], ARGV[4])
if claim and redis.call('SISMEMBER', keys.uncollected, claim.id) == 1 then
  holders.await_collection(claim)
  lock.save()
end
return 1
