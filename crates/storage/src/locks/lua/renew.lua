#!lua flags=allow-oom
-- Restarts a live lease. It never revives one that has lapsed.
--   ARGV   name, address, the claim's id, its fencing token, the lease or '' for the first one
--   Reply  when the lease now ends; nil if it is lost
local clock = require 'clock'
local holders = require 'locks.holders'
local lock = require 'locks.lock'

local claim, expiry = holders.find(ARGV[3], ARGV[4])
if not claim then
  return nil
end
-- Only a length that is asked for outright may cut short what a re-entry was promised.
local lease = tonumber(ARGV[5])
expiry = holders.set_expiry(claim, lease and clock.now + lease or math.max(expiry, clock.now + claim.lease))
lock.save()
return expiry
