-- The visitors who wait. Nobody is ever put ahead of a visitor who has been told their place.
local bulk = require 'bulk'
local clock = require 'clock'
local keys = require 'rooms.keys'
local room = require 'rooms.room'
local sorted = require 'sorted'

-- Early visitors draw random scores from a block of this size, which shuffles them as they come.
local LOTTERY_SIZE = 2 ^ 36
-- Being heard from twice within this time is written once.
local SEEN_PRECISION = 250
-- Abandoned places are gathered for this long, and removed together.
local SWEEP_SLACK = 500

local now, rules = room.time, room.rules

local line = {}

function line.length()
  return redis.call('ZCARD', keys.seen)
end

function line.count_seen_within(time)
  return redis.call('ZCOUNT', keys.seen, now - time + 1, '+inf')
end

local function draw(random)
  if room.lottery == 0 then
    room.lottery, room.serial = room.serial + 1, room.serial + LOTTERY_SIZE
  end
  local score
  repeat
    score, random = room.lottery + random % LOTTERY_SIZE, random + 1
  until redis.call('ZCOUNT', keys.waiting, score, score) == 0
  return score
end

-- Each has a `visitor` who is not in line, and a `random` number. Returns how many were waiting before.
function line.add(arrivals)
  local before, adds = redis.call('ZCARD', keys.waiting), {}
  for _, arrival in ipairs(arrivals) do
    bulk.add(adds, 'ZADD', keys.seen, bulk.digits(now), arrival.visitor)
    if room.is_early then
      redis.call('ZADD', keys.waiting, draw(arrival.random), arrival.visitor)
    else
      room.serial = room.serial + 1
      bulk.add(adds, 'ZADD', keys.waiting, string.format('%d', room.serial), arrival.visitor)
    end
  end
  bulk.run(adds)
  if #arrivals > 0 then
    room.line_since = before == 0 and clock.now or room.line_since
    room.lapses_at(now + rules.abandon + SWEEP_SLACK)
  end
  return before
end

-- A visitor's score, and when they were last heard from; nil if they are not in line.
function line.place_of(visitor)
  local score = redis.call('ZSCORE', keys.waiting, visitor) or redis.call('ZSCORE', keys.stepped_over, visitor)
  if score then
    return tonumber(score), tonumber(redis.call('ZSCORE', keys.seen, visitor))
  end
end

function line.put_back(visitor, score, seen)
  if seen + rules.abandon > now then
    redis.call('ZADD', keys.seen, seen, visitor)
    redis.call('ZADD', keys.stepped_over, score, visitor)
    room.lapses_at(seen + rules.abandon + SWEEP_SLACK)
  end
end

function line.remove(visitors)
  if #visitors > 0 then
    redis.call('ZREM', keys.waiting, unpack(visitors))
    redis.call('ZREM', keys.stepped_over, unpack(visitors))
    redis.call('ZREM', keys.seen, unpack(visitors))
  end
end

-- Notes that a visitor is here. Returns whether they are in line, and whether they had been
-- stepped over and now have their place back.
function line.hear_from(visitor)
  local seen = tonumber(redis.call('ZSCORE', keys.seen, visitor))
  if not seen then
    return false, false
  elseif seen + rules.abandon <= now then
    line.remove({ visitor })
    return false, false
  elseif now - seen >= SEEN_PRECISION then
    redis.call('ZADD', keys.seen, now, visitor)
  end
  local score = redis.call('ZSCORE', keys.stepped_over, visitor)
  if score then
    redis.call('ZADD', keys.waiting, score, visitor)
    redis.call('ZREM', keys.stepped_over, visitor)
  end
  return true, score ~= false
end

-- How many are ahead of a visitor in `waiting`, and how many more were stepped over. Counting
-- those too keeps a place from going backwards when they return.
function line.ahead_of(visitor)
  local rank = redis.call('ZRANK', keys.waiting, visitor)
  if not rank then
    return nil
  end
  return rank, redis.call('ZCOUNT', keys.stepped_over, '-inf', redis.call('ZSCORE', keys.waiting, visitor))
end

-- The first `count` visitors who are present, stepping over the silent ones on the way, and
-- whether the bound on one step cut the search short.
function line.next_present(count)
  local chosen, looked_at = {}, 0
  while #chosen < count do
    if looked_at >= room.STEP then
      return chosen, true
    end
    local front = redis.call('ZRANGE', keys.waiting, #chosen, #chosen, 'WITHSCORES')
    local visitor = front[1]
    if not visitor then
      break
    elseif redis.call('ZSCORE', keys.seen, visitor) + math.min(rules.presence, rules.abandon) > now then
      chosen[#chosen + 1] = visitor
    else
      redis.call('ZADD', keys.stepped_over, front[2], visitor)
      redis.call('ZREM', keys.waiting, visitor)
    end
    looked_at = looked_at + 1
  end
  return chosen, false
end

-- Returns whether more may be left to remove.
function line.drop_abandoned()
  local abandoned = sorted.up_to(keys.seen, now - rules.abandon, room.STEP)
  line.remove(abandoned)
  room.lapses_at(sorted.first_score(keys.seen) + rules.abandon + SWEEP_SLACK)
  return #abandoned == room.STEP
end

return line
