#!lua flags=allow-oom
-- Deletes a tenant and its keys, and leaves its data for the reaper.
--   ARGV   tenant id
--   Reply  1; nil if there is no tenant
local keys = require 'tenants.keys'
local note_change = require 'tenants.note_change'

local folded = redis.call('HGET', keys.profile, 'folded')
if not folded then
  return nil
end
redis.call('SADD', keys.departed, ARGV[1])
local key_ids = redis.call('ZRANGE', keys.key_ids, 0, -1)
if #key_ids > 0 then
  redis.call('HDEL', keys.api_keys, unpack(key_ids))
end
redis.call('HDEL', keys.names, folded)
redis.call('HDEL', keys.data_keys, ARGV[1])
redis.call('ZREM', keys.tenants, ARGV[1])
redis.call('UNLINK', keys.profile, keys.key_ids)
note_change()
return 1
