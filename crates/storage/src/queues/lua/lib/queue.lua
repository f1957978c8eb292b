-- The queue's settings and counters, and the allowance of work of the running script.
local clock = require 'clock'
local counts_layout = require 'layouts.counts'
local hints = require 'hints'
local keys = require 'queues.keys'
local usage = require 'usage'

local generation, revision, packed_rules, packed_counts, packed_due_at =
  unpack(redis.call('HMGET', keys.meta, 'generation', 'revision', 'rules', 'counts', 'due_at'))
local rules = packed_rules and cmsgpack.unpack(packed_rules) or {}
local counts = packed_counts and counts_layout.unpack(packed_counts)
local stored_due_at = tonumber(packed_due_at) or math.huge

local queue = {
  -- The most messages that one pass of housekeeping touches.
  STEP = 200,
  -- The most bytes of records that one script copies or hands out.
  BYTES_PER_SCRIPT = 4 * 1024 * 1024,

  exists = generation ~= false,
  -- Differs between two queues that had the same name.
  generation = generation,
  -- Differs after every change of settings.
  revision = revision,
  -- See `Rules` in rules.rs, and `Counts`. Both outlast the queue while its outbox has lanes.
  rules = rules,
  counts = counts,
  -- No housekeeping is needed before this time. Only tend.lua moves it later.
  due_at = stored_due_at,
  -- How many parked polls are worth waking.
  wakes = 0,
  -- Set when a bound stopped this script with work left over.
  behind = false,
}

function queue.bytes()
  return counts.live_bytes + counts.dead_bytes + counts.outbox_bytes
end

local stored_bytes, bytes_spent, savers = counts and queue.bytes(), 0, {}

function queue.next_serial()
  counts.serial = counts.serial + 1
  return counts.serial
end

function queue.needs_tending(at)
  if at < queue.due_at then
    queue.due_at = at
  end
end

-- Whether this script may still copy or hand out `size` bytes.
function queue.afford(size)
  if bytes_spent > 0 and bytes_spent + size > queue.BYTES_PER_SCRIPT then
    queue.behind = true
    return false
  end
  bytes_spent = bytes_spent + size
  return true
end

-- Adds to one of the totals in `Counts`.
function queue.tally(what, count)
  counts[what] = counts[what] + count
end

function queue.count_memos(change)
  counts.live_bytes = counts.live_bytes + change * usage.MEMO_BYTES
end

-- The next fields of a pass over `hash`, if one was begun by setting `cursor_name` in `meta` to 0.
function queue.scan(cursor_name, hash)
  local cursor, fields = redis.call('HGET', keys.meta, cursor_name), {}
  if cursor then
    local next_cursor, found = unpack(redis.call('HSCAN', hash, cursor, 'COUNT', queue.STEP))
    for i = 1, #found, 2 do
      fields[#fields + 1] = found[i]
    end
    if next_cursor == '0' then
      redis.call('HDEL', keys.meta, cursor_name)
    else
      redis.call('HSET', keys.meta, cursor_name, next_cursor)
      queue.behind = true
    end
  end
  return fields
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

-- For modules that hold changes in memory. A module saves before those that it requires.
function queue.before_saving(saver)
  savers[#savers + 1] = saver
end

local function save_counts()
  local packed, growth = counts_layout.pack(counts), queue.bytes() - stored_bytes
  if packed ~= packed_counts then
    redis.call('HSET', keys.meta, 'counts', packed)
  end
  usage.add(keys.usage, 'bytes', growth)
  if growth ~= 0 and queue.exists then
    redis.call('ZINCRBY', keys.ranking, growth, rules.address)
  end
end

-- Every script that writes calls this once, after its last change.
function queue.save()
  for i = #savers, 1, -1 do
    savers[i]()
  end
  save_counts()
  if queue.behind then
    queue.needs_tending(clock.now)
  end
  hints.reschedule(keys.due, keys.meta, rules.address, stored_due_at, queue.due_at)
  if queue.wakes > 0 then
    hints.wake(rules.address, queue.wakes)
  end
end

return queue
