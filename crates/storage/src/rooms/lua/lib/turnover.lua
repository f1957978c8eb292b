-- Measures how long seats are held, for `Turnover` in estimate.rs.
local keys = require 'rooms.keys'
local room = require 'rooms.room'

-- Whenever this many have been freed, they count for half, so that the measure follows a change.
local MEMORY = 2 * math.max(100, room.rules.max_active or 0)

local turnover = {}

-- How many seats are taken, and for how long they have been held in all.
function turnover.taken()
  local count = redis.call('ZCARD', keys.admitted)
  if count == 0 or room.taken_time_at == 0 then
    return count, 0
  end
  return count, room.taken_time + count * math.max(0, room.time - room.taken_time_at)
end

-- Call before seats are taken or freed.
function turnover.bring_up_to_date()
  room.taken_time, room.taken_time_at = select(2, turnover.taken()), room.time
end

function turnover.note_freed(held_for)
  room.taken_time = math.max(0, room.taken_time - held_for)
  room.freed, room.freed_time = room.freed + 1, room.freed_time + held_for
  if room.freed >= MEMORY then
    room.freed, room.freed_time = math.floor(room.freed / 2), math.floor(room.freed_time / 2)
  end
end

return turnover
