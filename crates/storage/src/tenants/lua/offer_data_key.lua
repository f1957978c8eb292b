#!lua flags=allow-oom
-- Gives a tenant a data key, unless it has one. It is a write even then, so that nothing is encrypted under
-- a key that a failover could still lose.
--   ARGV   tenant id; the key, encrypted; the fingerprint of the secret that it is encrypted under
--   Reply  the tenant's key, or '' if the store has another secret; nil if there is no tenant
local keys = require 'tenants.keys'
local note_change = require 'tenants.note_change'

local id, key, fingerprint = unpack(ARGV)

if redis.call('EXISTS', keys.profile) == 0 then
  return nil
elseif redis.call('HGET', keys.store, 'fingerprint') ~= fingerprint then
  return ''
elseif redis.call('HSETNX', keys.data_keys, id, key) == 1 then
  redis.call('HSET', keys.profile, 'encrypts', 1)
  note_change()
end
return redis.call('HGET', keys.data_keys, id)
