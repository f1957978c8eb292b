-- Reads from sorted sets.
local sorted = {}

-- Infinity if the set is empty.
function sorted.first_score(key)
  return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge
end

-- The first `count` members that score at most `score`.
function sorted.up_to(key, score, count)
  return redis.call('ZRANGEBYSCORE', key, '-inf', score, 'LIMIT', 0, count)
end

return sorted
