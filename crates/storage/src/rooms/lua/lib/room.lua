-- The room's settings and counters.
local clock = require 'clock'
local hints = require 'hints'
local keys = require 'rooms.keys'
local usage = require 'usage'

-- What the store needs for a visitor with a short id; `VISITOR_BYTES` in visits.rs is the same. An id
-- is stored in up to three places.
local VISITOR_BYTES, SHORT_ID = 250, 40

local HEARTBEAT, OUTAGE = 5000, 3000

local COUNTERS = {
  'serial', -- the score of the last arrival
  'lottery', -- where the scores of early visitors begin; 0 once the room is open
  'total', -- how many have ever been admitted
  'line_since', -- when somebody last found the line empty and had to wait
  'lost_time', -- for how long, in all, no server was there to hear visitors
  'bytes', -- what the tenant's usage holds for this room
  'longest_id', -- of those who have joined since it was last empty
  'join_minute', -- the minute that `keys.joins` counts
  'reset_at', -- when the line was last emptied by its operator
  'taken_time', -- for how long, in all, the seats that are taken had been held at `taken_time_at`
  'taken_time_at',
  'freed', -- how many seats were freed lately
  'freed_time', -- for how long, in all, those were held
}

local meta = redis.call('HMGET', keys.meta, 'settings', 'rules', 'due_at', 'created_at', unpack(COUNTERS))
local rules = cjson.decode(meta[2] or '{}')
local stored_due_at = tonumber(meta[3]) or math.huge

local room = {
  -- The most visitors that one pass of housekeeping touches.
  STEP = 500,

  exists = meta[1] ~= false,
  settings = meta[1],
  created_at = tonumber(meta[4]),
  -- See `Rules` in mod.rs.
  rules = rules,
  is_early = rules.mode ~= 'open' and (rules.opens_at or 0) > clock.now,
  -- No housekeeping is needed before this time. Only tend.lua moves it later.
  due_at = stored_due_at,
}

local stored = {}
for i, name in ipairs(COUNTERS) do
  stored[name] = tonumber(meta[4 + i]) or 0
  room[name] = stored[name]
end

-- A room with anyone in it is tended every few seconds, so work that is long overdue means an
-- outage. Visitors could not be heard during it, so it does not count as their silence.
if clock.now - stored_due_at > OUTAGE then
  room.lost_time, room.due_at = room.lost_time + clock.now - stored_due_at, clock.now
end
-- The clock by which places, turns and sessions lapse.
room.time = clock.now - room.lost_time

-- The draw is over, and its places may have been shown, so a later opening needs a new one.
if not room.is_early and room.lottery ~= 0 then
  room.lottery, room.line_since = 0, clock.now
end

function room.needs_tending(at)
  room.due_at = math.min(room.due_at, math.max(at, clock.now))
end

function room.lapses_at(room_time)
  room.needs_tending(room_time + room.lost_time)
end

-- Every script that writes ends with this.
function room.save()
  local visitors = redis.call('ZCARD', keys.seen) + redis.call('ZCARD', keys.admitted)
  room.longest_id = visitors > 0 and room.longest_id or 0
  room.bytes = visitors * (VISITOR_BYTES + 3 * math.max(0, room.longest_id - SHORT_ID))
  usage.add(keys.usage, 'bytes', room.bytes - stored.bytes)
  if room.bytes ~= stored.bytes then
    redis.call('ZADD', keys.ranking, room.bytes, rules.address)
  end
  if room.bytes > 0 then
    room.needs_tending(clock.now + HEARTBEAT)
  end
  for _, name in ipairs(COUNTERS) do
    if room[name] ~= stored[name] then
      redis.call('HSET', keys.meta, name, room[name])
    end
  end
  hints.reschedule(keys.due, keys.meta, rules.address, stored_due_at, room.due_at)
end

return room
