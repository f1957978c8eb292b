-- Notes that last five minutes: what a deduplication id or a receive attempt id led to.
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local sorted = require 'sorted'

local LIFETIME = 5 * 60 * 1000
-- `get` checks expiry itself, so removal can wait and be done many at a time.
local SWEEP_SLACK = 1000

local memos = {}

function memos.get(name)
  local memo = redis.call('HGET', keys.memos, name)
  if memo and struct.unpack('>I6', memo) > clock.now then
    return string.sub(memo, 7)
  end
end

function memos.put(name, value)
  local expires_at = clock.now + LIFETIME
  redis.call('ZADD', keys.memo_expiry, expires_at, name)
  redis.call('HSET', keys.memos, name, struct.pack('>I6', expires_at) .. value)
  queue.needs_tending(expires_at + SWEEP_SLACK)
end

function memos.sweep()
  local names = sorted.up_to(keys.memo_expiry, clock.now, queue.STEP)
  if #names > 0 then
    redis.call('HDEL', keys.memos, unpack(names))
    redis.call('ZREM', keys.memo_expiry, unpack(names))
  end
  queue.needs_tending(sorted.first_score(keys.memo_expiry) + SWEEP_SLACK)
end

return memos
