#!lua flags=allow-oom
-- Step 3 of a move (see lib/move.lua): lets go of the messages, or keeps them if the target is missing.
--   ARGV   the move's id, when this mover's claim ends, 1 if the target accepted it or else 0
--   Reply  1; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local move = require 'queues.move'
local queue = require 'queues.queue'
local tasks = require 'queues.tasks'

if not queue.exists then
  return nil
end

local RETRY = 2000
local current, accepted = move.load(), ARGV[3] == '1'

-- An old mover's refusal proves nothing: a newer one may have found the target since.
if not current or current.id ~= ARGV[1] or (not accepted and current.claimed_until ~= tonumber(ARGV[2])) then
  return 1
end

local messages = move.messages(current)
if accepted then
  dead.remove(messages)
elseif current.reason == envelope.DEAD then
  dead.mark(messages, envelope.DEAD)
  redis.call('HSET', keys.meta, 'retry_at', clock.now + RETRY)
else
  dead.revive(messages)
end
redis.call('HDEL', keys.meta, 'move')

local task = current.reason == envelope.MOVED and tasks.active()
if task then
  if accepted then
    task.moved = task.moved + #messages
  else
    task.failure = 'AWS.SimpleQueueService.NonExistentQueue'
  end
  tasks.save()
end
queue.needs_tending(tasks.active() and clock.now or math.max(clock.now, move.next_at()))
groups.review_and_save()
return 1
