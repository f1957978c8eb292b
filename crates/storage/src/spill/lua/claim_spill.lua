#!lua flags=allow-oom
-- Records which spill store is the store's own, unless one is recorded.
--   KEYS   the store's own record
--   ARGV   the id; or '', only to read
--   Reply  the id that is recorded, or ''; 1 if removals are held
local clock = require 'clock'

if ARGV[1] ~= '' then
  redis.call('HSETNX', KEYS[1], 'spill', ARGV[1])
end
local id, held_until = unpack(redis.call('HMGET', KEYS[1], 'spill', 'spill_held_until'))
return { id or '', tonumber(held_until or 0) > clock.now and 1 or 0 }
