-- Chooses the messages that leave a queue next.
local dead = require 'queues.dead'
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
      table.insert(queue.is_exhausted(message) and exhausted or fit, message)
    end
  end
  places.move(gone, envelope.GONE)
  dead.park(exhausted, envelope.DEAD)

  passed_over = passed_over + math.max(#gone + #exhausted, #fit == 0 and 1 or 0)
  queue.behind = queue.behind or passed_over >= queue.STEP
  return fit
end

-- One round of turns. FIFO drains one group; otherwise the groups share what is wanted.
local function next_in_turn(wanted)
  local turns = redis.call('ZRANGE', keys.ring, 0, queue.rules.fifo and 0 or wanted - 1)
  local candidates = {}
  for _, group in ipairs(turns) do
    for _, message in ipairs(groups.next_messages(group, math.floor(wanted / #turns))) do
      candidates[#candidates + 1] = message
    end
  end
  local fit = sift(candidates)
  for i, message in ipairs(fit) do
    if i == 1 or fit[i - 1].group ~= message.group then
      groups.send_to_back(message.group)
    end
  end
  return fit, #turns == 0
end

local function next_ungrouped(wanted)
  local candidates = ready.ungrouped(wanted)
  return sift(candidates), #candidates < wanted
end

-- Hands up to `wanted` messages to `consume`, in rounds. It must move each of them elsewhere.
return function(wanted, consume)
  local next_round = next_ungrouped
  if redis.call('EXISTS', keys.ring) == 1 then
    next_round = next_in_turn
    if not queue.rules.fifo then
      places.touch('')
      groups.review()
    end
  elseif queue.rules.fifo then
    return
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
