-- Moves visitors from the line to the site. Both limits are checked in the script that admits,
-- so they hold however many servers run.
local clock = require 'clock'
local keys = require 'rooms.keys'
local line = require 'rooms.line'
local pace = require 'rooms.pace'
local room = require 'rooms.room'
local sessions = require 'rooms.sessions'

local rules = room.rules

local admission = {}

function admission.free_seats()
  return rules.max_active and math.max(0, rules.max_active - sessions.count()) or math.huge
end

function admission.admit(visitors, token)
  if #visitors > 0 then
    sessions.begin(visitors, token)
    line.remove(visitors)
    pace.record(#visitors)
  end
end

-- Admits as many as the room's mode and limits allow, in one bounded step. When seats are what
-- is lacking, the end of a session brings the reaper back.
function admission.run(token)
  if rules.mode == 'paused' or redis.call('EXISTS', keys.waiting) == 0 then
    return
  elseif room.is_early then
    return room.needs_tending(rules.opens_at)
  end

  local count = math.huge
  if rules.mode == 'queue' then
    count = math.min(pace.allowance(), admission.free_seats())
  end
  local chosen, is_unfinished = line.next_present(count)
  admission.admit(chosen, token)

  if is_unfinished then
    room.needs_tending(clock.now)
  elseif rules.per_minute > 0 and redis.call('EXISTS', keys.waiting) == 1 then
    local allowance, eases_at = pace.allowance()
    room.needs_tending(allowance == 0 and eases_at or math.huge)
  end
end

return admission
