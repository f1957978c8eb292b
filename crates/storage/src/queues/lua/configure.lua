#!lua flags=allow-oom
-- Replaces a queue's settings, if nobody else has since they were read.
--   ARGV   name, dead-letter target or '', settings, rules, new revision, the revision that was read
--   Reply  1 if they were replaced, else 0; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local usage = require 'usage'

local name, target, settings, rules, revision, expected = unpack(ARGV)

if not queue.exists then
  return nil
elseif queue.revision ~= expected then
  return 0
end
rules = cjson.decode(rules)
usage.count_settings(keys.usage, keys.meta, #settings + redis.call('HSTRLEN', keys.meta, 'tasks'))
redis.call('HSET', keys.catalog, name, target)
redis.call('HSET', keys.meta, 'revision', revision, 'settings', settings, 'rules', cmsgpack.pack(rules),
  'modified_at', clock.now)
if rules.max_in_flight ~= queue.rules.max_in_flight then
  redis.call('HSET', keys.meta, 'busy_cursor', 0)
end
if rules.paused ~= queue.rules.paused or rules.rate ~= queue.rules.rate then
  queue.rules, queue.wakes = rules, 1
end
queue.needs_tending(clock.now)
queue.save()
return 1
