#!lua flags=allow-oom
-- Hears from visitors: keeps their places, and if asked, claims their turns or slides their sessions.
--   ARGV   a random token, then for each visitor, packed: their id or '', what they ask for, and
--          the session token and the count of redeemed tickets that they present, if any
--   Reply  see lib/report.lua; nil if there is no room
local admission = require 'rooms.admission'
local clock = require 'clock'
local line = require 'rooms.line'
local report = require 'rooms.report'
local room = require 'rooms.room'
local sessions = require 'rooms.sessions'

if not room.exists then
  return nil
end

-- See `Purpose` in visits.rs.
local LOOK, ENTER, SHOW_PASS, REDEEM = 0, 1, 2, 3
local token = ARGV[1]

local is_due = room.due_at <= clock.now
local visits, needs_admission = {}, is_due
for i = 2, #ARGV do
  local visit = {}
  visit.visitor, visit.purpose, visit.token, visit.redeemed = struct.unpack('>sBc8I4', ARGV[i])
  visits[i - 1] = visit
  if visit.purpose <= ENTER then
    if is_due then
      sessions.drop_if_ended(visit.visitor)
    end
    local is_in_line, has_returned = line.hear_from(visit.visitor)
    needs_admission = needs_admission or has_returned
    if is_in_line and room.rules.mode == 'open' then
      admission.admit({ visit.visitor }, token)
    end
  end
end
if needs_admission then
  admission.run(token)
end

local function serve(visit)
  local session = sessions.find(visit.visitor)
  if visit.purpose >= SHOW_PASS then
    if not session or session.token ~= visit.token then
      return report.outcome('unknown')
    elseif visit.purpose == REDEEM then
      if session.redeemed ~= visit.redeemed then
        return report.outcome('unknown')
      end
      session.redeemed = session.redeemed + 1
      sessions.save(session)
    end
  end
  if session and visit.purpose ~= LOOK then
    sessions.renew(session)
  end
  return report.standing(visit.visitor, session)
end

local standings = {}
for i, visit in ipairs(visits) do
  standings[i] = serve(visit)
end
return report.finish(standings)
