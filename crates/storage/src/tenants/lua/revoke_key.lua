#!lua flags=allow-oom
-- Removes one of a tenant's keys.
--   ARGV   key id
--   Reply  1, or 0 if the tenant has no such key; nil if there is no tenant
local keys = require 'tenants.keys'

if redis.call('EXISTS', keys.profile) == 0 then
  return nil
elseif not redis.call('ZSCORE', keys.key_ids, ARGV[1]) then
  return 0
end
redis.call('HDEL', keys.api_keys, ARGV[1])
redis.call('ZREM', keys.key_ids, ARGV[1])
return 1
