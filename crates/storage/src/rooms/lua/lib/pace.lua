-- The log of recent admissions, which both enforces the rate and measures it.
-- Each entry is scored by a time, and holds how many had been admitted before it.
local clock = require 'clock'
local keys = require 'rooms.keys'
local room = require 'rooms.room'
local sorted = require 'sorted'

local SLICE, MINUTE, MEMORY = 10 * 1000, 60 * 1000, 10 * 60 * 1000
-- Admissions this close share an entry, which takes the later time and so errs on the safe side.
local RESOLUTION = 50

local now, rules = clock.now, room.rules

local pace = {}

-- How many were admitted in the last `span`, and when the first of them leaves it.
local function within(span)
  local first = redis.call('ZRANGEBYSCORE', keys.admissions, now - span + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
  if not first[1] then
    return 0, math.huge
  end
  return room.total - first[1], first[2] + span
end

function pace.last_minute()
  return (within(MINUTE))
end

-- How many may be admitted now, and if none, when to ask again. No minute ever has more than
-- the rate, and no ten seconds more than a sixth of it.
function pace.allowance()
  local in_slice, slice_eases_at = within(SLICE)
  local in_minute, minute_eases_at = within(MINUTE)
  local by_slice, by_minute = math.ceil(rules.per_minute / 6) - in_slice, rules.per_minute - in_minute
  return math.max(0, math.min(by_slice, by_minute)), by_minute <= 0 and minute_eases_at or slice_eases_at
end

function pace.record(count)
  local last = redis.call('ZRANGE', keys.admissions, -1, -1, 'WITHSCORES')
  local shares_entry = last[1] and math.floor(last[2] / RESOLUTION) >= math.floor(now / RESOLUTION)
  redis.call('ZADD', keys.admissions, 'GT', now, shares_entry and last[1] or room.total)
  room.total = room.total + count
  room.needs_tending(now + MEMORY)
end

-- Admissions an hour since the line formed.
function pace.per_hour()
  local span = math.min(MEMORY, now - room.line_since)
  -- Admissions come a slice at a time, so a slice that has only begun would skew the rate.
  return math.ceil(within(span) * 60 * MINUTE / math.max(SLICE, span - span % SLICE))
end

function pace.forget_old()
  local old = sorted.up_to(keys.admissions, now - MEMORY, room.STEP)
  if #old > 0 then
    redis.call('ZREM', keys.admissions, unpack(old))
  end
  room.needs_tending(sorted.first_score(keys.admissions) + MEMORY + (#old == room.STEP and 0 or MINUTE))
end

return pace
