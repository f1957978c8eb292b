#!lua flags=allow-oom
-- The reaper's visit: one bounded step of all that is due, then the time of the next visit.
--   ARGV   the queue's address
--   Reply  1 if a mover is needed now, else 0
local clock = require 'clock'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local memos = require 'queues.memos'
local move = require 'queues.move'
local places = require 'queues.places'
local queue = require 'queues.queue'
local run_task = require 'queues.task_runner'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  redis.call('ZREM', keys.due, ARGV[1])
  return 0
end

-- After `maxInFlightPerGroup` changes, each group with messages in flight needs a new verdict.
local function review_busy_groups()
  local cursor = redis.call('HGET', keys.meta, 'busy_cursor')
  if not cursor then
    return
  end
  local scan = redis.call('HSCAN', keys.busy, cursor, 'COUNT', queue.STEP)
  for i = 1, #scan[2], 2 do
    places.touch(scan[2][i])
  end
  if scan[1] == '0' then
    redis.call('HDEL', keys.meta, 'busy_cursor')
  else
    redis.call('HSET', keys.meta, 'busy_cursor', scan[1])
    queue.behind = true
  end
end

queue.due_at = math.huge
review_busy_groups()
upkeep.run()
memos.sweep()
run_task()
groups.review()

local mover_at = move.next_at()
queue.needs_tending(math.max(clock.now, math.min(upkeep.next_at(), mover_at)))
queue.save()
return mover_at <= clock.now and 1 or 0
