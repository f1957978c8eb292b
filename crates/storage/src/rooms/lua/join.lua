#!lua
-- Puts visitors at the back of the line, from where they go straight in if there is room.
--   ARGV   a random token, then for each visitor, packed: a random number, their id, their
--          address or '', 1 to claim a turn that they get at once
--   Reply  see lib/report.lua; an outcome can also be 'duplicate', 'full' or 'too fast'; nil if
--          there is no room
local admission = require 'rooms.admission'
local clock = require 'clock'
local keys = require 'rooms.keys'
local line = require 'rooms.line'
local report = require 'rooms.report'
local room = require 'rooms.room'
local sessions = require 'rooms.sessions'

if not room.exists then
  return nil
end

local rules, token = room.rules, ARGV[1]

local function is_too_fast(address)
  if address == '' or not rules.joins_per_address then
    return false
  end
  local minute = math.floor(clock.now / 60000)
  if room.join_minute ~= minute then
    room.join_minute = minute
    redis.call('UNLINK', keys.joins)
  end
  return redis.call('HINCRBY', keys.joins, address, 1) > rules.joins_per_address
end

local length = line.length()

-- Returns why not, if the visitor cannot join.
local function join(visitor, random, address)
  if line.hear_from(visitor) or sessions.find(visitor) then
    return 'duplicate'
  elseif rules.mode == 'open' then
    return admission.admit({ visitor }, token)
  elseif length >= rules.max_waiting then
    return 'full'
  elseif is_too_fast(address) then
    return 'too fast'
  end
  line.add(visitor, random)
  length = length + 1
end

local arrivals = {}
for i = 2, #ARGV do
  local random, visitor, address, claims = struct.unpack('>I5ssB', ARGV[i])
  room.longest_id = math.max(room.longest_id, #visitor)
  arrivals[i - 1] = { visitor = visitor, claims = claims == 1, refusal = join(visitor, random, address) }
end
admission.run(token)

local standings = {}
for i, arrival in ipairs(arrivals) do
  local session = not arrival.refusal and sessions.find(arrival.visitor)
  if session and arrival.claims then
    sessions.renew(session)
  end
  standings[i] = arrival.refusal and report.outcome(arrival.refusal) or report.standing(arrival.visitor, session)
end
return report.finish(standings)
