-- Tells every server that something may be worth a look. A lost hint only costs time.
local clock = require 'clock'

local CHANNEL = 'usher:hints'

local hints = {}

-- Wakes up to `count` of the calls that are parked on `topic`.
function hints.wake(topic, count)
  redis.call('PUBLISH', CHANNEL, string.format('wake %d %s', count, topic))
end

function hints.wake_all(topic)
  hints.wake(topic, 1e9)
end

-- Enters `address` in its partition's index of due work, and tells the reapers when to come.
function hints.schedule(index, address, at)
  redis.call('ZADD', index, at, address)
  redis.call('PUBLISH', CHANNEL, string.format('due %d %s', math.max(0, at - clock.now), address))
end

return hints
