-- Replaces a pattern in every value of a hash, and returns how often.
--   KEYS   the hash
--   ARGV   the pattern, and its replacement
local fields, total = redis.call('HGETALL', KEYS[1]), 0
for i = 1, #fields, 2 do
  local spoiled, count = string.gsub(fields[i + 1], ARGV[1], ARGV[2])
  redis.call('HSET', KEYS[1], fields[i], spoiled)
  total = total + count
end
return total
