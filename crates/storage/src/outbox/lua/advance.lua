#!lua flags=allow-oom
-- On a source, for a mover that has found the target: lets go of the batch that has arrived, and
-- gives out the next.
--   ARGV   the target; 1 if the mover will carry another batch; the lane's id and the number of the
--          batch that has arrived, if one has, and how many of its results were damaged
--   Reply  'batch', the lane's id, the number, the reason, the envelopes, and 1 if their records may be
--          spilled; or 'spent', the lane's id and its last number, if the target may now forget it; or
--          'more'; or 'empty'; nil if nothing is left of the queue
local clock = require 'clock'
local lanes = require 'outbox.lanes'
local outbox = require 'outbox.outbox'
local queue = require 'queues.queue'

if not queue.counts then
  return nil
end

-- A lane in steady use is not closed and opened again for each batch.
local LINGER = 2000
local now, target, will_carry, arrived_id, arrived_number, damaged = clock.now, unpack(ARGV)

local function advance(lane)
  if lane.id == arrived_id and lane.first == tonumber(arrived_number) then
    outbox.settle(lane, true)
    queue.counts.damaged = queue.counts.damaged + (damaged or 0)
  end
  lane.pause = nil
  if lane.first == lane.next and will_carry == '1' then
    outbox.forward_dead_letters(lane)
  end

  local batch = outbox.first_batch(lane)
  if batch and will_carry == '1' then
    lane.loads = lane.loads + 1
    local may_be_spilled = queue.counts.outbox_spilled > 0 and 1 or 0
    return now + lanes.CLAIM, { 'batch', lane.id, lane.first, batch.reason, batch.envelopes, may_be_spilled }
  elseif batch or lanes.dead_letters_for(target) > 0 then
    return now, { 'more' }
  elseif not lane.idle then
    lane.idle, lane.since = true, now
  elseif now >= lane.since + LINGER then
    return now + lanes.CLAIM, { 'spent', lane.id, lane.first - 1 }
  end
  return lane.since + LINGER, { 'empty' }
end

local lane = lanes.dead_letters_for(target) > 0 and lanes.open(target, now) or lanes.find(target)
if not lane then
  return { 'empty' }
end
local next_visit, reply = advance(lane)
lanes.save(lane, next_visit)
queue.save()
return reply
