#!lua flags=allow-oom
-- Replaces a topic's settings, if nobody else has since they were read. From here on, nothing is read
-- for a tenant that is no longer invited.
--   ARGV   settings, rules, new revision, the revision that was read
--   Reply  1 if they were replaced, else 0; nil if there is no topic
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local usage = require 'usage'

local settings, rules, revision, expected = unpack(ARGV)

if not queue.exists then
  return nil
elseif queue.revision ~= expected then
  return 0
end
usage.count_settings(keys.usage, keys.meta, #settings + #rules)
redis.call('HSET', keys.meta, 'revision', revision, 'settings', settings,
  'rules', cmsgpack.pack(cjson.decode(rules)), 'modified_at', clock.now)
queue.needs_tending(clock.now)
queue.save()
return 1
