#!lua flags=allow-oom
-- Restarts a live lease. It never revives one that has lapsed.
--   ARGV   name, address, the claim's id, its fencing token, the lease or '' for the first one
--   Reply  when the lease now ends; nil if it is lost
local clock = require 'clock'
local holders = require 'locks.holders'
local lock = require 'locks.lock'

local claim = holders.find(ARGV[3], ARGV[4])
if not claim then
  return nil
end
local expiry = holders.set_expiry(claim, clock.now + (tonumber(ARGV[5]) or claim.lease))
lock.save()
return expiry
