#!lua flags=allow-oom
-- Notes that one of a tenant's policies may demand TLS.
--   Reply  1; nil if there is no tenant
local keys = require 'tenants.keys'
local note_change = require 'tenants.note_change'

if redis.call('EXISTS', keys.profile) == 0 then
  return nil
elseif redis.call('HSETNX', keys.profile, 'demands_tls', 1) == 1 then
  note_change()
end
return 1
