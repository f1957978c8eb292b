-- The lanes of a queue's outbox, one for each target. A lane has:
--   id            unlike any other lane's; its target remembers batches by this
--   first, next   the number of its oldest batch, and of the one to be added next
--   count         the messages in its batches
--   loads         how often a mover has been given one of them
--   since         when it last got something through, or began to have something
--   idle          whether it had nothing when a mover last came
--   pause         how long it now waits between looks for a missing target
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local sorted = require 'sorted'

local LANES_PER_CLAIM = 16
local MOST_DESCRIBED = 10

local lanes = {
  -- Movers may race, so a claim only saves work. One that is abandoned lasts this long.
  CLAIM = 5000,
}

function lanes.find(target)
  local packed = redis.call('HGET', keys.lanes, target)
  return packed and cmsgpack.unpack(packed) or nil
end

-- With `at`, a mover is to come then.
function lanes.save(lane, at)
  redis.call('HSET', keys.lanes, lane.target, cmsgpack.pack(lane))
  if at then
    redis.call('ZADD', keys.lane_times, at, lane.target)
    queue.needs_tending(at)
  end
end

-- The lane for a target, which has work from now on. If it had none, a mover is to come at `at`.
function lanes.open(target, at)
  local lane = lanes.find(target)
  if not lane then
    local id = queue.generation .. struct.pack('>I6', queue.next_serial())
    lane = { target = target, id = id, first = 1, next = 1, count = 0, loads = 0, idle = true }
  end
  if lane.idle then
    lane.idle, lane.since = false, clock.now
    lanes.save(lane, at)
  end
  return lane
end

function lanes.close(lane)
  redis.call('HDEL', keys.lanes, lane.target)
  redis.call('ZREM', keys.lane_times, lane.target)
  if not queue.exists then
    queue.needs_tending(clock.now)
  end
end

-- How many dead letters are waiting to join a target's lane.
function lanes.dead_letters_for(target)
  return target == queue.rules.target and redis.call('ZCARD', keys.forwarding) or 0
end

-- The targets of lanes that are due.
function lanes.claim_due()
  local targets = sorted.up_to(keys.lane_times, clock.now, LANES_PER_CLAIM)
  for _, target in ipairs(targets) do
    redis.call('ZADD', keys.lane_times, clock.now + lanes.CLAIM, target)
  end
  queue.needs_tending(math.max(clock.now, sorted.first_score(keys.lane_times)))
  return targets
end

-- For some lanes with messages waiting: the target, how many, for how long, and 1 if it is missing.
function lanes.describe()
  local described = {}
  for _, target in ipairs(redis.call('ZRANGE', keys.lane_times, 0, queue.STEP - 1)) do
    local lane = lanes.find(target)
    local count = lane.count + lanes.dead_letters_for(target)
    if count > 0 and #described < MOST_DESCRIBED then
      described[#described + 1] = { target, count, math.max(0, clock.now - lane.since), lane.pause and 1 or 0 }
    end
  end
  return described
end

return lanes
