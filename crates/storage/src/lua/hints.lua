-- Tells every server that something may be worth a look. A lost hint only costs time.
local clock = require 'clock'

local CHANNEL = 'usher:hints'

local hints = {}

-- Wakes up to `count` of the calls that are parked on `subject`.
function hints.wake(subject, count)
  redis.call('PUBLISH', CHANNEL, string.format('wake %d %s', count, subject))
end

function hints.wake_all(subject)
  hints.wake(subject, 1e9)
end

-- Wakes one of them after `delay` milliseconds, unless one is to be woken before then.
function hints.wake_later(subject, delay)
  redis.call('PUBLISH', CHANNEL, string.format('later %d %s', delay, subject))
end

-- Wakes the call that waits for one claim on a lock, and no other.
function hints.wake_claim(id, address)
  redis.call('PUBLISH', CHANNEL, 'claim 1 ' .. id .. ' ' .. address)
end

-- Moves `address` in its partition's index of due work, and tells the reapers when to come.
-- Infinity means that nothing is due. The hash `meta` keeps a copy, as `due_at`.
function hints.reschedule(index, meta, address, from, to)
  if to == from then
    return
  elseif to == math.huge then
    redis.call('HDEL', meta, 'due_at')
    redis.call('ZREM', index, address)
  else
    redis.call('ZADD', index, to, address)
    redis.call('HSET', meta, 'due_at', to)
    redis.call('PUBLISH', CHANNEL, string.format('due %d %s', math.max(0, to - clock.now), address))
  end
end

return hints
