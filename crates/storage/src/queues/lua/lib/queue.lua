-- The queue's settings and counters, and the allowance of work of the running script.
local clock = require 'clock'
local hints = require 'hints'
local keys = require 'queues.keys'
local usage = require 'usage'

-- What the store needs for a message besides its record; `OVERHEAD_BYTES` in send.rs is the same.
local OVERHEAD = 160

local meta = redis.call('HMGET', keys.meta, 'generation', 'revision', 'rules', 'orphans', 'serial', 'due_at')
local stored_orphans = tonumber(meta[4]) or 0
local stored_serial = tonumber(meta[5]) or 0
local stored_due_at = tonumber(meta[6]) or math.huge
local rules = cjson.decode(meta[3] or '{}')

local queue = {
  -- The most messages that one pass of housekeeping touches.
  STEP = 200,
  -- The most bytes of records that one script copies or returns.
  BYTES_PER_SCRIPT = 4 * 1024 * 1024,

  exists = meta[1] ~= false,
  -- Differs between two queues that had the same name.
  generation = meta[1],
  -- Differs after every change of settings.
  revision = meta[2],
  -- See `Rules` in rules.rs.
  rules = rules,
  -- Tickets in the ready list whose messages were cancelled.
  orphans = stored_orphans,
  -- No housekeeping is needed before this time. Only tend.lua moves it later.
  due_at = stored_due_at,
  -- How many parked polls are worth waking.
  wakes = 0,
  -- Set when a bound stopped this script with work left over.
  behind = false,
}

local serial = stored_serial
local bytes_spent = 0
-- Changes to the counters of the same names in `keys.meta`.
local growth = { live_bytes = 0, dead_bytes = 0 }

function queue.next_serial()
  serial = serial + 1
  return serial
end

function queue.last_serial()
  return serial
end

function queue.needs_tending(at)
  if at < queue.due_at then
    queue.due_at = at
  end
end

-- Whether this script may still copy or return a record of `size` bytes.
function queue.afford(size)
  if bytes_spent > 0 and bytes_spent + size > queue.BYTES_PER_SCRIPT then
    queue.behind = true
    return false
  end
  bytes_spent = bytes_spent + size
  return true
end

-- Counts `count` records, of `size` bytes in all, into 'live_bytes' or 'dead_bytes'; or out of it,
-- if `count` is negative.
function queue.account(kind, size, count)
  growth[kind] = growth[kind] + (count < 0 and -size or size) + count * OVERHEAD
end

-- Adds to 'sent', 'deleted', 'expired' or 'dead_lettered'.
function queue.tally(what, count)
  growth[what] = (growth[what] or 0) + count
end

function queue.count_memos(change)
  growth.live_bytes = growth.live_bytes + change * usage.MEMO_BYTES
end

function queue.account_for_none(kind)
  growth[kind] = -(redis.call('HGET', keys.meta, kind) or 0)
end

function queue.save_usage()
  for kind, change in pairs(growth) do
    usage.add(keys.meta, kind, change)
  end
  local bytes = growth.live_bytes + growth.dead_bytes
  if bytes ~= 0 then
    usage.add(keys.usage, 'bytes', bytes)
    redis.call('ZINCRBY', keys.ranking, bytes, rules.address)
  end
end

function queue.expires_at(message)
  return message.due_at + (rules.retention or math.huge)
end

-- Whether a message has had all its deliveries. Another queue's dead letter has no such limit
-- unless this queue has a target to pass it on to.
function queue.is_exhausted(message)
  return rules.max_receives ~= nil
    and message.receives - message.inherited >= rules.max_receives
    and (message.source == '' or rules.target ~= nil)
end

-- Under SQS's rule, an exhausted message stays until a receive reaches it.
function queue.is_dead_before_receive(message)
  return not rules.dead_letters_on_receive and queue.is_exhausted(message)
end

-- Every script that writes ends with this.
function queue.save()
  queue.save_usage()
  if queue.orphans ~= stored_orphans or serial ~= stored_serial then
    redis.call('HSET', keys.meta, 'orphans', queue.orphans, 'serial', serial)
  end
  if queue.behind then
    queue.needs_tending(clock.now)
  end
  hints.reschedule(keys.due, keys.meta, rules.address, stored_due_at, queue.due_at)
  if queue.wakes > 0 then
    hints.wake(rules.address, queue.wakes)
  end
end

return queue
