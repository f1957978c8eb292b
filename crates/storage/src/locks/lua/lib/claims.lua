-- The record of one waiter or holder.
local keys = require 'locks.keys'

local FORMAT = '>I4I4B c8c8 I6dI4'

local claims = {
  -- In place of an attempt or a server.
  NOBODY = string.rep('\0', 8),
}

function claims.load(id)
  local packed = redis.call('HGET', keys.claims, id)
  if not packed then
    return nil
  end
  local capacity, lease, named, attempt, server, since, fence, count = struct.unpack(FORMAT, packed)
  return {
    id = id,
    capacity = capacity, -- how many may hold the lock together
    lease = lease,
    named = named, -- 1 if the caller gave a request id, and so may come back for it
    attempt = attempt, -- the one call that may withdraw it
    server = server, -- where that call is parked
    since = since, -- when it joined the line, and later when it was granted
    fence = fence, -- 0 until it is granted
    count = count, -- 0 until it is collected
  }
end

function claims.save(c)
  local packed = struct.pack(FORMAT, c.capacity, c.lease, c.named, c.attempt, c.server, c.since, c.fence, c.count)
  redis.call('HSET', keys.claims, c.id, packed)
end

return claims
