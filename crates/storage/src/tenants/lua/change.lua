#!lua flags=allow-oom
-- Changes a tenant. An empty argument leaves its field as it is.
--   ARGV   tenant id, name, folded name, description as JSON, active as 1 or 0, then the
--          field and value of each limit
--   Reply  1, or 0 if another tenant has the name; nil if there is no tenant
local keys = require 'tenants.keys'
local note_change = require 'tenants.note_change'

local id, name, folded, description, active = unpack(ARGV)

local old_folded = redis.call('HGET', keys.profile, 'folded')
if not old_folded then
  return nil
end
if name ~= '' and folded ~= old_folded then
  if redis.call('HSETNX', keys.names, folded, id) == 0 then
    return 0
  end
  redis.call('HDEL', keys.names, old_folded)
end
for field, value in pairs({ name = name, folded = folded, description = description, active = active }) do
  if value ~= '' then
    redis.call('HSET', keys.profile, field, value)
  end
end
if #ARGV > 5 then
  redis.call('HSET', keys.profile, unpack(ARGV, 6))
end
note_change()
return 1
