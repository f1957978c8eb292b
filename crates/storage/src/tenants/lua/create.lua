#!lua
-- Makes a tenant together with its first key.
--   ARGV   tenant id, name, folded name, description as JSON, key id, key record, then
--          the field and value of each limit
--   Reply  'ok', 'name taken' or 'id taken'
local clock = require 'clock'
local keys = require 'tenants.keys'
local note_change = require 'tenants.note_change'

local id, name, folded, description, key_id, key_record = unpack(ARGV)

if redis.call('HEXISTS', keys.names, folded) == 1 then
  return 'name taken'
elseif redis.call('EXISTS', keys.profile) == 1 or redis.call('SISMEMBER', keys.departed, id) == 1 then
  return 'id taken'
end
redis.call('HSET', keys.profile, 'name', name, 'folded', folded, 'description', description,
  'created_at', clock.now, 'active', 1, unpack(ARGV, 7))
redis.call('ZADD', keys.tenants, clock.now, id)
redis.call('HSET', keys.names, folded, id)
redis.call('ZADD', keys.key_ids, clock.now, key_id)
redis.call('HSET', keys.api_keys, key_id, key_record)
note_change()
return 'ok'
