#!lua flags=allow-oom
-- Keeps every server from removing spill objects for a time. It never shortens an earlier hold.
--   KEYS   the store's own record
--   ARGV   milliseconds
--   Reply  1
local clock = require 'clock'

local held_until = tonumber(redis.call('HGET', KEYS[1], 'spill_held_until') or 0)
redis.call('HSET', KEYS[1], 'spill_held_until', math.max(held_until, clock.now + ARGV[1]))
return 1
