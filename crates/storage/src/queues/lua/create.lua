#!lua
-- Makes a queue, unless one of its name exists.
--   ARGV   name, dead-letter target or '', settings, rules, revision
--   Reply  1 if it was made, else 0
local clock = require 'clock'
local keys = require 'queues.keys'
local usage = require 'usage'

local name, target, settings, rules, revision = unpack(ARGV)

if redis.call('EXISTS', keys.meta) == 1 then
  return 0
end
usage.add(keys.usage, 'queues', 1)
redis.call('ZADD', keys.ranking, 0, cjson.decode(rules).address)
redis.call('HSET', keys.catalog, name, target)
redis.call('HSET', keys.meta, 'generation', revision, 'revision', revision, 'settings', settings, 'rules', rules,
  'created_at', clock.now, 'modified_at', clock.now)
return 1
