#!lua flags=no-writes
-- Reads a tenant's keys, oldest first.
--   Reply  for each: when it was made, and its record; nil if there is no tenant
local keys = require 'tenants.keys'

if redis.call('EXISTS', keys.profile) == 0 then
  return nil
end
local entries = redis.call('ZRANGE', keys.key_ids, 0, -1, 'WITHSCORES')
for i = 1, #entries, 2 do
  entries[i], entries[i + 1] = tonumber(entries[i + 1]), redis.call('HGET', keys.api_keys, entries[i])
end
return entries
