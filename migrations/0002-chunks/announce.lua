#!lua flags=allow-oom
-- Notes in the store's own record that the migration has begun, which stops older servers, or that
-- it has ended.
--   KEYS   the store's own record
--   ARGV   'begun' or 'ended'
--   Reply  the milliseconds since it began
local clock = require 'clock'

if ARGV[1] == 'ended' then
  redis.call('HDEL', KEYS[1], 'migrating')
elseif redis.call('HGET', KEYS[1], 'layout') == '1' then
  redis.call('HSET', KEYS[1], 'layout', 2, 'migrating', clock.now)
end
return math.max(0, clock.now - (redis.call('HGET', KEYS[1], 'migrating') or 0))
