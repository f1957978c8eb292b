#!lua flags=allow-oom
-- Lowers a hold's count. At 0 the lock passes to the next waiter, in this same step.
--   ARGV   name, address, the claim's id, its fencing token, a request id or ''
--   Reply  the count that is left; nil if the lease is lost
local claims = require 'locks.claims'
local holders = require 'locks.holders'
local lock = require 'locks.lock'
local waiters = require 'locks.waiters'

local id, fence, request_id = unpack(ARGV, 3)

local memo_name = request_id ~= '' and 'released ' .. fence .. ' ' .. request_id
local earlier = memo_name and lock.memos.get(memo_name)
if earlier then
  return tonumber(earlier)
end

local claim = holders.find(id, fence)
if not claim then
  return nil
end
local left = claim.count - 1
if memo_name then
  lock.memos.put(memo_name, left)
end
if left > 0 then
  claim.count = left
  claims.save(claim)
else
  holders.remove(claim)
  waiters.hand_over()
end
lock.save()
return left
