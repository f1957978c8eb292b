#!lua flags=allow-oom
-- Gives a tenant another key. It runs on a full store, since consumers need keys to drain it.
--   ARGV   key id, key record, the most keys that a tenant may have
--   Reply  the time, or 0 if the tenant has too many; nil if there is no tenant
local clock = require 'clock'
local keys = require 'tenants.keys'
local note_change = require 'tenants.note_change'

if redis.call('EXISTS', keys.profile) == 0 then
  return nil
elseif redis.call('ZCARD', keys.key_ids) >= tonumber(ARGV[3]) then
  return 0
end
redis.call('ZADD', keys.key_ids, clock.now, ARGV[1])
redis.call('HSET', keys.api_keys, ARGV[1], ARGV[2])
redis.call('HINCRBY', keys.profile, 'key_bytes', cjson.decode(ARGV[2]).counted)
note_change()
return clock.now
