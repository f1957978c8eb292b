-- `maxDeliveriesPerSecond`, as a bucket of tokens that holds one second's worth, and at least one.
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

-- A fast queue delivers in small batches, and not with a script for each message.
local SHORTEST_WAIT = 10
local FORMAT = '>dI6'

local rate, stored = queue.rules.rate, redis.call('HGET', keys.meta, 'pace')
local tokens = math.max(1, rate)
if stored then
  local left, at = struct.unpack(FORMAT, stored)
  tokens = math.min(tokens, left + math.max(0, clock.now - at) * rate / 1000)
end

local pace = {}

-- How many messages may be delivered now.
function pace.allowance()
  return math.floor(tokens)
end

function pace.spend(count)
  if count > 0 then
    tokens = tokens - count
    redis.call('HSET', keys.meta, 'pace', struct.pack(FORMAT, tokens, clock.now))
  end
end

-- The milliseconds until a message may be delivered, or nil if one may now.
function pace.wait()
  return tokens < 1 and math.max(SHORTEST_WAIT, math.ceil((1 - tokens) * 1000 / rate)) or nil
end

return pace
