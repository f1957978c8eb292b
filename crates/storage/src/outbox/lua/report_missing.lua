#!lua flags=allow-oom
-- On a source: a mover did not find the target. Batches go back, one for each call, while dead letters
-- and results wait for it. But a target may be made just after a mover has looked, and another mover may
-- bring it the batch. So the mover must show the state that the lane had before it looked.
--   ARGV   the target; the state that the last call gave, or ''; 1 if the tenant is deleted
--   Reply  the lane's state, if the mover is to look again and call again, or else ''; how many results
--          it gave up on
local clock = require 'clock'
local groups = require 'queues.groups'
local lanes = require 'outbox.lanes'
local outbox = require 'outbox.outbox'
local queue = require 'queues.queue'

local FIRST_PAUSE, LONGEST_PAUSE = 100, 2000
local RESULTS_RETENTION = 14 * 24 * 60 * 60 * 1000

local lane = lanes.find(ARGV[1])
if not lane then
  return { '', 0 }
end

local function state()
  return string.format('%d %d ', lane.loads, lane.next) .. lane.id
end

local batch = outbox.first_batch(lane)
local has_results = batch and batch.reason == outbox.RESULTS
local must_wait = has_results and ARGV[3] ~= '1' and clock.now < batch.made_at + RESULTS_RETENTION

local reply, expired = '', 0
if must_wait or (not batch and lanes.dead_letters_for(lane.target) > 0) then
  lane.idle, lane.pause = false, math.min(LONGEST_PAUSE, lane.pause and 2 * lane.pause or FIRST_PAUSE)
  lanes.save(lane, clock.now + lane.pause)
elseif ARGV[2] ~= state() then
  return { state(), 0 }
elseif batch then
  outbox.settle(lane, false)
  lanes.save(lane, clock.now + FIRST_PAUSE)
  reply, expired = state(), has_results and #batch.envelopes or 0
  queue.counts.expired = queue.counts.expired + expired
else
  lanes.close(lane)
end
groups.review_and_save()
return { reply, expired }
