#!lua flags=allow-oom
-- Raises a hold's count, and lengthens its lease if the new one would end later.
--   ARGV   name, address, the claim's id, its fencing token, a request id or '', the lease, the
--          capacity that the caller expects or 0
--   Reply  as acquire.lua's, for one attempt; or 'other mode'
local claims = require 'locks.claims'
local clock = require 'clock'
local holders = require 'locks.holders'
local lock = require 'locks.lock'

local id, fence, request_id, lease, capacity = unpack(ARGV, 3)

local claim, expiry = holders.find(id, fence)
if not claim then
  return { 'ended' }
elseif capacity ~= '0' and tonumber(capacity) ~= claim.capacity then
  return { 'other mode' }
end

local memo_name = request_id ~= '' and 'entered ' .. fence .. ' ' .. request_id
local count = memo_name and tonumber(lock.memos.get(memo_name))
if not count then
  count = claim.count + 1
  claim.count, claim.attempt = count, claims.NOBODY
  claims.save(claim)
  expiry = holders.set_expiry(claim, math.max(expiry, clock.now + lease))
  if memo_name then
    lock.memos.put(memo_name, count)
  end
  lock.save()
end
return { 'granted', claim.fence, expiry, count }
