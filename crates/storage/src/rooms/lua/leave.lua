#!lua flags=allow-oom
-- Takes a visitor out of the line, or ends their session and gives the seat to the next.
--   ARGV   a random token, the visitor
--   Reply  1; nil if there is no room
local admission = require 'rooms.admission'
local line = require 'rooms.line'
local room = require 'rooms.room'
local sessions = require 'rooms.sessions'

if not room.exists then
  return nil
end
line.remove({ ARGV[2] })
sessions.remove(ARGV[2])
admission.run(ARGV[1])
room.save()
return 1
