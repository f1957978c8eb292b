#!lua flags=allow-oom
-- Step 2 of a move (see lib/move.lua): takes in another queue's messages, once. It runs on a
-- full store too, because step 3 frees as much as this adds.
--   ARGV   the source's name and generation, the move's id, its reason, when the claim ends, then
--          the id that each message is to have here, its envelope and its record
--   Reply  1 if the messages are here or have been, 0 if the claim has ended; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'

local source, generation, move_id, reason, claimed_until = unpack(ARGV, 1, 5)

if not queue.exists then
  return nil
elseif redis.call('HGET', keys.arrivals, generation) == move_id then
  return 1
elseif clock.now >= tonumber(claimed_until) then
  -- Another mover may have finished this move, and a later one may have replaced its record.
  return 0
end

local messages = {}
for at = 6, #ARGV, 3 do
  local message = envelope.unpack(ARGV[at + 1])
  message.id, message.record = ARGV[at], ARGV[at + 2]
  if reason == envelope.DEAD then
    message.source, message.inherited, message.lease = source, message.receives, envelope.NO_LEASE
    message.sequence = queue.next_serial()
    if queue.rules.fifo then
      message.due_at = clock.now
    end
  else
    dead.reset_deliveries(message)
    if reason == envelope.MOVED then
      message.sent_at = clock.now
    end
  end
  if redis.call('HEXISTS', keys.records, message.id) == 0 then
    messages[#messages + 1] = message
  end
end
places.take_in(messages)
redis.call('HSET', keys.arrivals, generation, move_id)
groups.review_and_save()
return 1
