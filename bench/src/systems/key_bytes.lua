#!lua flags=no-writes,no-cluster
-- The memory of the keys that match a pattern, as text.
--   ARGV   the pattern, then the endings of keys to leave out
local total = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
  local counts = true
  for i = 2, #ARGV do
    counts = counts and string.sub(key, -#ARGV[i]) ~= ARGV[i]
  end
  total = total + (counts and redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) or 0)
end
return string.format('%d', total)
