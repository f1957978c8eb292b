-- What the passing of time does to messages, in steps of bounded size.
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local exhaustion = require 'queues.exhaustion'
local failure = require 'queues.failure'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local ready_list = require 'queues.ready_list'
local records = require 'chunks.records'
local run_members = require 'queues.run_members'
local sorted = require 'sorted'

-- A span costs about what one message does.
local LISTED_PER_STEP = 1000

local now, rules = clock.now, queue.rules

local upkeep = {}

local function scored_up_to(index, score)
  local ids = sorted.up_to(index, score, queue.STEP)
  queue.behind = queue.behind or #ids == queue.STEP
  return (envelope.load(keys.envelopes, ids))
end

local function expire(messages)
  places.remove(messages)
  queue.counts.expired = queue.counts.expired + #messages
end

local function in_lapsed_runs()
  local names = sorted.up_to(keys.run_ends, now, queue.STEP)
  local messages = run_members.of(names, queue.STEP)
  queue.behind = queue.behind or #messages >= queue.STEP
  return messages
end

local function end_leases(messages)
  local gone, still_leased, exhausted, delayed, waiting = {}, {}, {}, {}, {}
  for _, message in ipairs(messages) do
    local outcome, ended_at = waiting, message.hidden_until
    if queue.expires_at(message) <= math.min(now, ended_at) then
      outcome = gone
    elseif ended_at > now then
      outcome = still_leased -- it was scored by a retention that has since been raised
    elseif exhaustion.is_dead_before_receive(message) then
      if not records.afford_to_keep(message) then
        break
      end
      outcome = rules.fifo and waiting or exhausted -- see `may_deliver` in groups.lua
    elseif ended_at + failure.backoff(message) > now then
      message.hidden_until = ended_at + failure.backoff(message)
      outcome = delayed
    end
    if outcome ~= gone and outcome ~= still_leased then
      failure.record(message, ended_at, failure.TIMED_OUT, '')
    end
    outcome[#outcome + 1] = message
  end
  expire(gone)
  places.move(still_leased, envelope.IN_FLIGHT)
  places.move(delayed, envelope.DELAYED)
  places.move(waiting, envelope.WAITING)
  dead.park(exhausted)
end

local function end_delays()
  local messages = scored_up_to(keys.delayed, now - places.delay_offset)
  for _, message in ipairs(messages) do
    if rules.fifo and message.receives == 0 then
      message.due_at = math.min(now, message.sent_at + rules.delay)
    end
  end
  places.move(messages, envelope.WAITING)
end

local function drop_expired()
  if rules.retention then
    expire(scored_up_to(keys.returned, now - rules.retention))
    expire(scored_up_to(keys.grouped, now - rules.retention))
  end
  if queue.counts.pages > 0 then
    require('spill.pages').drop_spent()
  end
  -- Reading the head also rids the list of entries that cancels have emptied.
  local spans, gave_up_at = ready_list.spans(1)
  if spans[1] and queue.expires_at(spans[1]) <= now then
    for _, span in ipairs((ready_list.spans(LISTED_PER_STEP))) do
      if queue.expires_at(span) > now then
        return
      end
      ready.expire(span)
    end
    queue.behind = true
  end
  queue.behind = queue.behind or gave_up_at ~= nil
end

function upkeep.run()
  end_leases(in_lapsed_runs())
  end_leases(scored_up_to(keys.in_flight, now))
  end_delays()
  groups.review()
  drop_expired()
  groups.review()
end

function upkeep.next_at()
  return math.min(
    sorted.first_score(keys.run_ends),
    sorted.first_score(keys.in_flight),
    sorted.first_score(keys.delayed) + places.delay_offset,
    ready.oldest_due_at() + (rules.retention or math.huge),
    ready.awaits_a_page() and require('spill.pages').next_at() or math.huge
  )
end

return upkeep
