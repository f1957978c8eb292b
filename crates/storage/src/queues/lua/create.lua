#!lua
-- Makes a queue, unless one of its name exists. It inherits any outbox that an earlier one left.
--   ARGV   name, dead-letter target or '', settings, rules, revision, counts that are all zero
--   Reply  1 if it was made, else 0
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local usage = require 'usage'

local name, target, settings, rules, revision, counts = unpack(ARGV)

if queue.exists then
  return 0
end
rules = cjson.decode(rules)
usage.add(keys.usage, 'queues', 1)
usage.count_settings(keys.usage, keys.meta, #settings)
redis.call('ZADD', keys.ranking, queue.stored_bytes or 0, rules.address)
redis.call('HSET', keys.catalog, name, target)
redis.call('HSETNX', keys.meta, 'counts', counts)
redis.call('HSET', keys.meta, 'generation', revision, 'revision', revision, 'settings', settings,
  'rules', cmsgpack.pack(rules), 'created_at', clock.now, 'modified_at', clock.now)
return 1
