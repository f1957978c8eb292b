-- What the scripts that serve visitors reply; `Visit` in visits.rs reads it.
local clock = require 'clock'
local line = require 'rooms.line'
local pace = require 'rooms.pace'
local room = require 'rooms.room'
local sessions = require 'rooms.sessions'
local turnover = require 'rooms.turnover'

local report = {}

-- An outcome, then two values: for a visitor in line, how many are ahead (waiting, and stepped
-- over); for one who is admitted, the session's token and its count of redeemed tickets.
function report.standing(visitor, session)
  if session then
    if session.score then
      sessions.save(session)
    end
    return { 'admitted', session.token, session.redeemed }
  end
  local waiting, stepped_over = line.ahead_of(visitor)
  return waiting and report.place(waiting, stepped_over) or report.outcome('unknown')
end

function report.place(waiting_ahead, stepped_over_ahead)
  return { 'waiting', waiting_ahead, stepped_over_ahead }
end

function report.outcome(name)
  return { name, 0, 0 }
end

-- The settings, the milliseconds until the room opens, when the line began, its turnover, and the standings.
function report.finish(standings)
  room.save()
  local opens_in = room.is_early and room.rules.opens_at - clock.now or 0
  local taken, taken_time = turnover.taken()
  local measured = { pace.per_hour(), taken, taken_time, room.freed, room.freed_time }
  return { room.settings, opens_in, math.max(room.created_at, room.reset_at), measured, standings }
end

return report
