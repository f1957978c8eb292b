#!lua flags=no-writes
-- Reads a room's settings and counts, as of now.
--   Reply  settings, created at, waiting, present, active, admitted in the last minute; nil if
--          there is no room
local line = require 'rooms.line'
local pace = require 'rooms.pace'
local room = require 'rooms.room'
local sessions = require 'rooms.sessions'

if not room.exists then
  return nil
end
return {
  room.settings,
  room.created_at,
  line.count_seen_within(room.rules.abandon),
  line.count_seen_within(math.min(room.rules.presence, room.rules.abandon)),
  sessions.count(),
  pace.last_minute(),
}
