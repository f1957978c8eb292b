#!lua flags=allow-oom
-- On a source: a mover did not find the target. Batches go back, one for each call, and dead letters
-- wait for it. But a target may be made just after a mover has looked, and another mover may bring it
-- the batch. So the mover must show the state that the lane had before it looked.
--   ARGV   the target; the state that the last call gave, or ''
--   Reply  the lane's state, if the mover is to look again and call again; else ''
local clock = require 'clock'
local groups = require 'queues.groups'
local lanes = require 'outbox.lanes'
local outbox = require 'outbox.outbox'

local FIRST_PAUSE, LONGEST_PAUSE = 100, 2000

local lane = lanes.find(ARGV[1])
if not lane then
  return ''
end

local function state()
  return string.format('%d %d ', lane.loads, lane.next) .. lane.id
end

local reply = ''
if lane.first == lane.next and lanes.dead_letters_for(lane.target) > 0 then
  lane.idle, lane.pause = false, math.min(LONGEST_PAUSE, lane.pause and 2 * lane.pause or FIRST_PAUSE)
  lanes.save(lane, clock.now + lane.pause)
elseif ARGV[2] ~= state() then
  return state()
elseif lane.first < lane.next then
  outbox.settle(lane, false)
  lanes.save(lane, clock.now + FIRST_PAUSE)
  reply = state()
else
  lanes.close(lane)
end
groups.review_and_save()
return reply
