-- Short-lived notes of what a request led to, so that its repeat can be recognised.
local clock = require 'clock'
local sorted = require 'sorted'

-- `get` checks expiry itself, so removal can wait and be done many at a time.
local SWEEP_SLACK = 1000

-- `keys` has `memos` and `memo_expiry`, and `owner` has `needs_tending`, `count_memos` and `STEP`.
return function(keys, owner, lifetime)
  local memos = {}

  function memos.get(name)
    local memo = redis.call('HGET', keys.memos, name)
    return memo and struct.unpack('>I6', memo) > clock.now and string.sub(memo, 7) or nil
  end

  function memos.put(name, value)
    local expires_at = clock.now + lifetime
    owner.count_memos(redis.call('ZADD', keys.memo_expiry, expires_at, name))
    redis.call('HSET', keys.memos, name, struct.pack('>I6', expires_at) .. value)
    owner.needs_tending(expires_at + SWEEP_SLACK)
  end

  function memos.sweep()
    local names = sorted.up_to(keys.memo_expiry, clock.now, owner.STEP)
    if #names > 0 then
      redis.call('HDEL', keys.memos, unpack(names))
      owner.count_memos(-redis.call('ZREM', keys.memo_expiry, unpack(names)))
    end
    owner.needs_tending(math.max(clock.now, sorted.first_score(keys.memo_expiry) + SWEEP_SLACK))
  end

  return memos
end
