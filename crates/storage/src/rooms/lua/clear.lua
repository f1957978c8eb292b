#!lua flags=allow-oom
-- Empties the line and ends every session, which voids every pass.
--   ARGV   name, 1 to delete the room as well
--   Reply  1; nil if there is no room
local clock = require 'clock'
local keys = require 'rooms.keys'
local room = require 'rooms.room'
local usage = require 'usage'

if not room.exists then
  return nil
end
redis.call('UNLINK', keys.waiting, keys.stepped_over, keys.seen, keys.admitted, keys.sessions, keys.admissions,
  keys.joins)
room.reset_at, room.freed, room.freed_time = clock.now, 0, 0
room.save()
if ARGV[2] == '1' then
  usage.add(keys.usage, 'rooms', -1)
  usage.count_settings(keys.usage, keys.meta, nil)
  redis.call('UNLINK', keys.meta)
  redis.call('ZREM', keys.ranking, room.rules.address)
  redis.call('ZREM', keys.due, room.rules.address)
  redis.call('HDEL', keys.catalog, ARGV[1])
end
return 1
