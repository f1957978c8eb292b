#!lua flags=allow-oom
-- Lowers a hold's count. At 0 the lock passes to the next waiter, in this same step.
--   ARGV   name, address, the claim's id, its fencing token, a request id or '', the server's id
--   Reply  the count that is left, and any grant that the server is to pass on: the claim's id, the
--          attempt's id, the fencing token, the lease's end; nil if the lease is lost
local claims = require 'locks.claims'
local holders = require 'locks.holders'
local lock = require 'locks.lock'
local waiters = require 'locks.waiters'

local id, fence, request_id, server = unpack(ARGV, 3)

local memo_name = request_id ~= '' and 'released ' .. fence .. ' ' .. request_id
local earlier = memo_name and lock.memos.get(memo_name)
if earlier then
  return { tonumber(earlier), false }
end

local claim = holders.find(id, fence)
if not claim then
  return nil
end
local left, grant = claim.count - 1, nil
if memo_name then
  lock.memos.put(memo_name, left)
end
if left > 0 then
  claim.count = left
  claims.save(claim)
else
  holders.remove(claim)
  grant = waiters.hand_over(server)
end
lock.save()
return { left, grant or false }
