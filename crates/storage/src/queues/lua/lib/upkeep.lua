-- What the passing of time does to messages, in steps of bounded size.
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local sorted = require 'sorted'

local now, rules = clock.now, queue.rules

local upkeep = {}

local function scored_up_to(index, score)
  local ids = sorted.up_to(index, score, queue.STEP)
  queue.behind = queue.behind or #ids == queue.STEP
  return (envelope.load(keys.envelopes, ids))
end

local function backoff(message)
  if not rules.backoff_initial then
    return 0
  end
  return math.min(rules.backoff_max, rules.backoff_initial * 2 ^ (message.receives - message.inherited - 1))
end

local function expire(messages)
  places.move(messages, envelope.GONE)
  queue.tally('expired', #messages)
end

local function end_leases()
  local gone, still_leased, exhausted, delayed, waiting = {}, {}, {}, {}, {}
  for _, message in ipairs(scored_up_to(keys.in_flight, now)) do
    local outcome = waiting
    if queue.expires_at(message) <= math.min(now, message.hidden_until) then
      outcome = gone
    elseif message.hidden_until > now then
      outcome = still_leased -- it was scored by a retention that has since been raised
    elseif queue.is_dead_before_receive(message) then
      if not queue.afford(message.size) then
        break
      end
      outcome = rules.fifo and waiting or exhausted -- see `may_deliver` in groups.lua
    elseif message.hidden_until + backoff(message) > now then
      message.hidden_until = message.hidden_until + backoff(message)
      outcome = delayed
    end
    outcome[#outcome + 1] = message
  end
  expire(gone)
  places.move(still_leased, envelope.IN_FLIGHT)
  places.move(delayed, envelope.DELAYED)
  places.move(waiting, envelope.WAITING)
  dead.park(exhausted, envelope.DEAD)
end

local function end_delays()
  local messages = scored_up_to(keys.delayed, now - places.delay_offset)
  for _, message in ipairs(messages) do
    if rules.fifo and message.receives == 0 then
      message.due_at = math.min(now, message.sent_at + rules.delay)
    end
  end
  places.make_ready(messages)
end

local function drop_expired()
  if rules.retention then
    expire(scored_up_to(keys.returned, now - rules.retention))
    expire(scored_up_to(keys.grouped, now - rules.retention))
  elseif queue.orphans == 0 then
    return
  end
  local gone = {}
  for i, message in ipairs(ready.tickets(queue.STEP)) do
    if not ready.write_off(message) then
      break
    end
    gone[i] = message
  end
  queue.behind = queue.behind or #gone == queue.STEP
  places.move(gone, envelope.GONE)
end

function upkeep.run()
  end_leases()
  end_delays()
  groups.review()
  drop_expired()
  groups.review()
end

function upkeep.next_at()
  return math.min(
    sorted.first_score(keys.in_flight),
    sorted.first_score(keys.delayed) + places.delay_offset,
    ready.oldest_due_at() + (rules.retention or math.huge)
  )
end

return upkeep
