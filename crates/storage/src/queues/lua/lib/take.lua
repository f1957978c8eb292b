-- Chooses the messages that leave a queue next, as items (see ready.lua).
local clock = require 'clock'
local exhaustion = require 'queues.exhaustion'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local records = require 'chunks.records'

local passed_over = 0

-- Clears away the candidates that must not be delivered, and returns the others.
local function sift(candidates)
  local fit, expired, exhausted = {}, {}, {}
  for _, item in ipairs(candidates) do
    local is_span = item.count ~= nil
    if queue.expires_at(item) <= clock.now then
      passed_over = passed_over + 1
      if is_span then
        ready.expire(item)
      else
        expired[#expired + 1] = item
      end
    elseif not is_span and exhaustion.is_exhausted(item) then
      if not records.afford_to_keep(item) then
        break
      end
      exhausted[#exhausted + 1], passed_over = item, passed_over + 1
    elseif queue.afford(item.size + (is_span and 0 or #item.last_error)) then
      fit[#fit + 1] = item
    else
      break
    end
  end
  if #expired + #exhausted > 0 then
    places.remove(expired)
    queue.counts.expired = queue.counts.expired + #expired
    require('queues.dead').park(exhausted)
  elseif #fit == 0 then
    passed_over = passed_over + 1
  end
  queue.behind = queue.behind or passed_over >= queue.STEP
  return fit
end

-- A round gives `consume` some items, and returns how many more messages are worth looking for.
local function round_without_groups(wanted, consume)
  local candidates = ready.ungrouped(wanted)
  local fit = sift(candidates)
  consume(fit)
  return ready.count_in(candidates) < wanted and 0 or wanted - ready.count_in(fit)
end

-- A FIFO group that delivers leaves the ring by itself.
local function round_of_turns(wanted, consume)
  local turns = redis.call('ZRANGE', keys.ring, 0, wanted - 1)
  if #turns == 0 then
    return 0
  end
  local fit = sift(groups.next_messages(turns, wanted))
  if not queue.rules.fifo then
    groups.end_turns(fit)
  end
  consume(fit)
  groups.review()
  return wanted - ready.count_in(fit)
end

-- Hands up to `wanted` messages to `consume`, in rounds. It must move each of them elsewhere.
return function(wanted, consume)
  local round = round_without_groups
  if queue.rules.fifo then
    round = round_of_turns
  elseif redis.call('EXISTS', keys.ring) == 1 then
    round = round_of_turns
    places.touch('')
    groups.review()
  end

  local out_of_bounds = queue.behind
  queue.behind = false
  while wanted > 0 and not queue.behind do
    wanted = round(wanted, consume)
  end
  queue.behind = queue.behind or out_of_bounds
end
