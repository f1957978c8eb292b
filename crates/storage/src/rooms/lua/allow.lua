#!lua flags=allow-oom
-- Admits visitors whatever the rate or the mode, within maxActive: those who are present first,
-- and then the silent ones, since a back end's users need not poll.
--   ARGV   a random token, how many
--   Reply  how many were admitted, and 1 if a further call could admit more; nil if there is no room
local admission = require 'rooms.admission'
local keys = require 'rooms.keys'
local line = require 'rooms.line'
local room = require 'rooms.room'

if not room.exists then
  return nil
end

local token, count = ARGV[1], math.min(tonumber(ARGV[2]), admission.free_seats())
local chosen, is_unfinished = line.next_present(count)
if not is_unfinished and #chosen < count and not line.drop_abandoned() then
  local silent = redis.call('ZRANGE', keys.stepped_over, 0, math.min(count - #chosen, room.STEP) - 1)
  for _, visitor in ipairs(silent) do
    chosen[#chosen + 1] = visitor
  end
end
admission.admit(chosen, token)
room.save()
return { #chosen, #chosen < count and line.length() > 0 and 1 or 0 }
