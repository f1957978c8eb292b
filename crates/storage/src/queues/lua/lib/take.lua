-- Chooses the messages that leave a queue next.
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'
local ready = require 'queues.ready'

local passed_over = 0

-- Clears away the candidates that must not be delivered, and returns the others.
local function sift(candidates)
  local fit, gone, exhausted = {}, {}, {}
  for _, message in ipairs(candidates) do
    if ready.write_off(message) then
      gone[#gone + 1] = message
    elseif not queue.afford(message.size) then
      break
    else
      local verdict = queue.is_exhausted(message) and exhausted or fit
      verdict[#verdict + 1] = message
    end
  end
  places.move(gone, envelope.GONE)
  if #exhausted > 0 then
    require('queues.dead').park(exhausted, envelope.DEAD)
  end

  passed_over = passed_over + math.max(#gone + #exhausted, #fit == 0 and 1 or 0)
  queue.behind = queue.behind or passed_over >= queue.STEP
  return fit
end

-- One round of turns. A FIFO group that delivers leaves the ring by itself.
local function next_in_turn(wanted)
  local turns = redis.call('ZRANGE', keys.ring, 0, wanted - 1)
  if #turns == 0 then
    return turns, true
  end
  local fit = sift(groups.next_messages(turns, wanted))
  if not queue.rules.fifo then
    groups.end_turns(fit)
  end
  return fit, false
end

local function next_ungrouped(wanted)
  local candidates = ready.ungrouped(wanted)
  return sift(candidates), #candidates < wanted
end

-- Hands up to `wanted` messages to `consume`, in rounds. It must move each of them elsewhere.
return function(wanted, consume)
  local next_round = next_ungrouped
  if queue.rules.fifo then
    next_round = next_in_turn
  elseif redis.call('EXISTS', keys.ring) == 1 then
    next_round = next_in_turn
    places.touch('')
    groups.review()
  end

  local out_of_bounds = queue.behind
  queue.behind = false
  while wanted > 0 and not queue.behind do
    local messages, is_last = next_round(wanted)
    consume(messages)
    groups.review()
    wanted = is_last and 0 or wanted - #messages
  end
  queue.behind = queue.behind or out_of_bounds
end
