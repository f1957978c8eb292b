#!lua flags=allow-oom
-- The reaper's visit: one bounded step of all that is due, then the time of the next visit.
--   ARGV   a random token, the room's address
--   Reply  1
local admission = require 'rooms.admission'
local clock = require 'clock'
local keys = require 'rooms.keys'
local line = require 'rooms.line'
local pace = require 'rooms.pace'
local room = require 'rooms.room'
local sessions = require 'rooms.sessions'

if not room.exists then
  redis.call('ZREM', keys.due, ARGV[2])
  return 1
end

room.due_at = math.huge
sessions.drop_ended()
if line.drop_abandoned() then
  room.needs_tending(clock.now)
end
pace.forget_old()
if room.join_minute < math.floor(clock.now / 60000) then
  redis.call('UNLINK', keys.joins)
end
admission.run(ARGV[1])
room.save()
return 1
