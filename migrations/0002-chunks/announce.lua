#!lua flags=allow-oom
-- Notes in the store's own record that the migration has begun, which stops older servers, or that
-- it has ended.
--   KEYS   the store's own record
--   ARGV   'begun' or 'ended'
if ARGV[1] == 'ended' then
  redis.call('HDEL', KEYS[1], 'migrating')
elseif redis.call('HGET', KEYS[1], 'layout') == '1' then
  redis.call('HSET', KEYS[1], 'layout', 2, 'migrating', 1)
end
return 1
