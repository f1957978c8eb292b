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

local length, is_due = line.length(), room.due_at <= clock.now
local arrivals, newcomers, has_come = {}, {}, {}

-- Returns why not, if the visitor cannot join.
local function accept(arrival)
  local visitor = arrival.visitor
  if is_due then
    sessions.drop_if_ended(visitor)
  end
  if has_come[visitor] or line.hear_from(visitor) or sessions.find(visitor) then
    return 'duplicate'
  elseif rules.mode == 'open' then
    return admission.admit({ visitor }, token)
  elseif length + #newcomers >= rules.max_waiting then
    return 'full'
  elseif is_too_fast(arrival.address) then
    return 'too fast'
  end
  arrival.newcomers_ahead, has_come[visitor] = #newcomers, true
  newcomers[#newcomers + 1] = arrival
end

for i = 2, #ARGV do
  local random, visitor, address, claims = struct.unpack('>I5ssB', ARGV[i])
  local arrival = { visitor = visitor, random = random, address = address, claims = claims == 1 }
  room.longest_id = math.max(room.longest_id, #visitor)
  arrival.refusal = accept(arrival)
  arrivals[i - 1] = arrival
end
local ahead = line.add(newcomers)
admission.run(token)

-- In a sale, nearly every script finds the line still, and so knows the places without asking.
local is_still = not room.is_early and redis.call('ZCARD', keys.waiting) == ahead + #newcomers
local stepped_over = redis.call('ZCARD', keys.stepped_over)

local function answer(arrival)
  if arrival.refusal then
    return report.outcome(arrival.refusal)
  elseif is_still and arrival.newcomers_ahead then
    return report.place(ahead + arrival.newcomers_ahead, stepped_over)
  end
  local session = sessions.find(arrival.visitor)
  if session and arrival.claims then
    sessions.renew(session)
  end
  return report.standing(arrival.visitor, session)
end

local standings = {}
for i, arrival in ipairs(arrivals) do
  standings[i] = answer(arrival)
end
return report.finish(standings)
