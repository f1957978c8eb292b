#!lua flags=allow-oom
-- Removes one of a tenant's keys.
--   ARGV   key id
--   Reply  1, or 0 if the tenant has no such key; nil if there is no tenant
local keys = require 'tenants.keys'
local note_change = require 'tenants.note_change'

if redis.call('EXISTS', keys.profile) == 0 then
  return nil
elseif not redis.call('ZSCORE', keys.key_ids, ARGV[1]) then
  return 0
end
local counted = cjson.decode(redis.call('HGET', keys.api_keys, ARGV[1])).counted or 0
redis.call('HINCRBY', keys.profile, 'key_bytes', 0 - counted)
note_change()
redis.call('HDEL', keys.api_keys, ARGV[1])
redis.call('ZREM', keys.key_ids, ARGV[1])
return 1
