#!lua flags=allow-oom
-- Sends dead letters back: the queue's own at once, other queues' through the outbox, even
-- if they have died again here.
--   ARGV   ids
--   Reply  how many of the ids were looked at, how many were sent, and the queues that the caller is
--          to carry them to; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local lanes = require 'outbox.lanes'
local outbox = require 'outbox.outbox'
local queue = require 'queues.queue'
local records = require 'chunks.records'

if not queue.exists then
  return nil
end

local _, parked = envelope.load(keys.dead_envelopes, ARGV)
local _, live = envelope.load(keys.envelopes, ARGV)
local own, foreign, set_aside, looked_at = {}, {}, {}, 0
for i, id in ipairs(ARGV) do
  local message = parked[id] or live[id]
  if message and message.source ~= '' then
    if not records.afford_to_keep(message) then
      break
    end
    message.target = message.source
    foreign[#foreign + 1], set_aside[#set_aside + 1] = message, parked[id]
  elseif parked[id] then
    dead.reset_deliveries(message)
    own[#own + 1] = message
  end
  live[id], parked[id], looked_at = nil, nil, i
end
dead.revive(own)
local targets = outbox.send(foreign, { reason = outbox.REDRIVEN }, clock.now + lanes.CLAIM)
dead.unindex(set_aside)
groups.review_and_save()
return { looked_at, #own + #foreign, targets }
