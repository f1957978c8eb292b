#!lua flags=allow-oom
-- Sends dead letters back: the queue's own at once, other queues' through the outbox.
--   ARGV   ids
--   Reply  how many of the ids were looked at, and how many were sent; nil if there is no queue
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local _, parked = envelope.load(keys.dead_envelopes, ARGV)
local _, live = envelope.load(keys.envelopes, ARGV)
local own, foreign, looked_at = {}, {}, 0
for i, id in ipairs(ARGV) do
  local message = live[id] or parked[id]
  if message and not queue.afford(message.size) then
    break
  elseif live[id] and message.source ~= '' then
    message.bound_for = message.source
    foreign[#foreign + 1] = message
  elseif message and message.place == envelope.DEAD then
    dead.reset_deliveries(message)
    own[#own + 1] = message
  end
  live[id], parked[id], looked_at = nil, nil, i
end
dead.revive(own)
dead.park(foreign, envelope.REDRIVEN)
groups.review_and_save()
return { looked_at, #own + #foreign }
