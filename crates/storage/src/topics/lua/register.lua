#!lua flags=allow-oom
-- Keeps a tenant's register of its subscriptions, and counts them toward its bytes. The caller has found
-- room for one that it adds.
--   KEYS   one that never exists, the register, the tenant's usage in that partition
--   ARGV   the subscription's id; its `Registration`, or '' to remove it; the most that a tenant may have,
--          or 0 if this only replaces one
--   Reply  1; 0 if it was not added
local layout = require 'layouts.registration'
local usage = require 'usage'

local register, id, new = KEYS[2], ARGV[1], ARGV[2] ~= '' and ARGV[2]

local function bytes_of(packed)
  return packed and layout.unpack(packed).bytes or 0
end

local old = redis.call('HGET', register, id)
if not new then
  redis.call('HDEL', register, id)
elseif old or redis.call('HLEN', register) < tonumber(ARGV[3]) then
  redis.call('HSET', register, id, new)
else
  return 0
end
usage.add(KEYS[3], 'settings', bytes_of(new) - bytes_of(old))
return 1
