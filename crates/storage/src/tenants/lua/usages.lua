#!lua flags=no-writes
-- Reads what several tenants use in one partition.
--   KEYS   their usage hashes
--   ARGV   the fields
--   Reply  for each that uses anything: its position in KEYS, from 0, and its fields
local shares = {}
for i, key in ipairs(KEYS) do
  if redis.call('EXISTS', key) == 1 then
    shares[#shares + 1], shares[#shares + 2] = i - 1, redis.call('HMGET', key, unpack(ARGV))
  end
end
return shares
