-- What the scripts that serve visitors reply; `Visit` in visits.rs reads it.
local clock = require 'clock'
local line = require 'rooms.line'
local pace = require 'rooms.pace'
local room = require 'rooms.room'

local report = {}

-- An outcome, then two values: for a visitor in line, how many are ahead (waiting, and stepped
-- over); for one who is admitted, the session's token and its count of redeemed tickets.
function report.standing(visitor, session)
  if session then
    return { 'admitted', session.token, session.redeemed }
  end
  local waiting, stepped_over = line.ahead_of(visitor)
  return waiting and { 'waiting', waiting, stepped_over } or report.outcome('unknown')
end

function report.outcome(name)
  return { name, 0, 0 }
end

-- The settings, the milliseconds until the room opens, admissions an hour, and the standings.
function report.finish(standings)
  room.save()
  return { room.settings, room.is_early and room.rules.opens_at - clock.now or 0, pace.per_hour(), standings }
end

return report
