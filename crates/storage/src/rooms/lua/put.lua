#!lua flags=allow-oom
-- Makes a room or replaces its settings. It runs on a full store, so that a room can be paused.
--   ARGV   name, settings, rules, 1 to replace the settings of a room that exists
--   Reply  1 if the room is new, else 0
local clock = require 'clock'
local keys = require 'rooms.keys'
local room = require 'rooms.room'
local usage = require 'usage'

local name, settings, rules, replaces = unpack(ARGV)

if replaces == '1' or not room.exists then
  usage.count_settings(keys.usage, keys.meta, #settings + #rules)
end
if not room.exists then
  usage.add(keys.usage, 'rooms', 1)
  redis.call('ZADD', keys.ranking, 0, cjson.decode(rules).address)
  redis.call('HSET', keys.catalog, name, '')
  redis.call('HSET', keys.meta, 'settings', settings, 'rules', rules, 'created_at', clock.now)
  return 1
elseif replaces == '1' then
  redis.call('HSET', keys.meta, 'settings', settings, 'rules', rules)
  -- How fast the line moved before says little about how fast it will move now.
  local old, new = room.rules, cjson.decode(rules)
  if new.mode ~= old.mode or new.per_minute ~= old.per_minute or new.max_active ~= old.max_active then
    room.line_since = clock.now
  end
  room.needs_tending(clock.now)
  room.save()
end
return 0
