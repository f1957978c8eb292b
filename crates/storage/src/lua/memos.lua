-- Short-lived notes of what a request led to, so that its repeat can be recognised.
local clock = require 'clock'
local sorted = require 'sorted'

-- `get` checks expiry itself, so removal can wait and be done many at a time.
local SWEEP_SLACK = 1000

-- `keys` has `memos` and `memo_expiry`, and `owner` has `needs_tending`, `count_memos` and `STEP`.
return function(keys, owner, lifetime)
  local memos = {}

  -- The notes that exist of these names, by name.
  function memos.get_all(names)
    local values = {}
    for i, memo in ipairs(redis.call('HMGET', keys.memos, unpack(names))) do
      values[names[i]] = memo and struct.unpack('>I6', memo) > clock.now and string.sub(memo, 7) or nil
    end
    return values
  end

  function memos.put_all(names, values)
    local expires_at = clock.now + lifetime
    local score, prefix, members, fields = string.format('%d', expires_at), struct.pack('>I6', expires_at), {}, {}
    for i, name in ipairs(names) do
      members[2 * i - 1], members[2 * i] = score, name
      fields[2 * i - 1], fields[2 * i] = name, prefix .. values[name]
    end
    owner.count_memos(redis.call('ZADD', keys.memo_expiry, unpack(members)))
    redis.call('HSET', keys.memos, unpack(fields))
    owner.needs_tending(expires_at + SWEEP_SLACK)
  end

  function memos.get(name)
    return memos.get_all({ name })[name]
  end

  function memos.put(name, value)
    memos.put_all({ name }, { [name] = value })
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
