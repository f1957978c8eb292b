#!lua flags=allow-oom
-- Step 1 of a move (see lib/move.lua): gives a mover the next batch of the outbox.
--   ARGV   a random id, used if the move is new
--   Reply  the queue's generation, the move's id, its reason, its target, when the claim ends, the
--          messages; an empty list if there is nothing to carry now; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local move = require 'queues.move'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
elseif move.next_at() > clock.now then
  return {}
end

local CLAIM = 5000

-- Dead letters follow the queue's present target, so correcting it frees those that are stuck.
local function target_of(message)
  return message.place == envelope.DEAD and queue.rules.target or message.bound_for
end

local function next_move()
  local waiting = envelope.load(keys.dead_envelopes, redis.call('ZRANGE', keys.outbox, 0, queue.STEP - 1))
  local new = { id = ARGV[1], reason = waiting[1].place, target = target_of(waiting[1]), ids = {} }
  local batch = {}
  for i, message in ipairs(waiting) do
    if message.place ~= new.reason or target_of(message) ~= new.target or not queue.afford(message.size) then
      break
    end
    batch[i], new.ids[i] = message, message.id
  end
  if new.target ~= '' then
    dead.mark(batch, envelope.IN_TRANSIT)
    return new
  elseif queue.rules.max_receives then
    -- The queue no longer has a target, so they are its own dead letters now.
    redis.call('ZREM', keys.outbox, unpack(new.ids))
  else
    -- It no longer dead-letters at all.
    dead.revive(batch)
  end
end

local current = move.load() or next_move()
if not current then
  groups.review_and_save()
  return {}
end
current.claimed_until = clock.now + CLAIM
move.save(current)
queue.needs_tending(current.claimed_until)
queue.save()

local messages = envelope.with_records(keys.dead_records, move.messages(current))
return { queue.generation, current.id, current.reason, current.target, current.claimed_until, messages }
