#!lua
-- Makes a topic with this log, unless one of its name exists.
--   ARGV   name, the log's id, settings, rules, revision, counts that are all zero
--   Reply  1 if it was made, else 0
local clock = require 'clock'
local keys = require 'queues.keys'
local usage = require 'usage'

local name, id, settings, rules, revision, counts = unpack(ARGV)

if redis.call('HSETNX', keys.catalog, name, id) == 0 then
  return 0
end
rules = cjson.decode(rules)
usage.add(keys.usage, 'topics', 1)
usage.count_settings(keys.usage, keys.meta, #settings + #ARGV[4])
redis.call('ZADD', keys.ranking, 0, rules.address)
redis.call('HSET', keys.meta, 'generation', revision, 'revision', revision, 'settings', settings,
  'rules', cmsgpack.pack(rules), 'counts', counts, 'created_at', clock.now, 'modified_at', clock.now)
return 1
