#!lua flags=no-writes,no-cluster
-- The memory of all the keys in partitions.
local total = 0
for _, key in ipairs(redis.call('KEYS', '*{p[0-9a-f][0-9a-f]}*')) do
  total = total + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
end
return total
