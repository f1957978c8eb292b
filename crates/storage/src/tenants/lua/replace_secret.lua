#!lua flags=allow-oom
-- Gives the store to another USHER_SECRET, together with every data key, unless those have changed
-- since they were read.
--   KEYS   the store's own record; the data keys
--   ARGV   the new secret's fingerprint; then for each data key its tenant, the key as it is stored, and
--          the key under the new secret or '' to give it up
--   Reply  1 if it did, else 0
local store, data_keys = KEYS[1], KEYS[2]

if redis.call('HLEN', data_keys) ~= (#ARGV - 1) / 3 then
  return 0
end
for i = 2, #ARGV, 3 do
  if redis.call('HGET', data_keys, ARGV[i]) ~= ARGV[i + 1] then
    return 0
  end
end
for i = 2, #ARGV, 3 do
  if ARGV[i + 2] == '' then
    redis.call('HDEL', data_keys, ARGV[i])
  else
    redis.call('HSET', data_keys, ARGV[i], ARGV[i + 2])
  end
end
redis.call('HSET', store, 'fingerprint', ARGV[1])
return 1
