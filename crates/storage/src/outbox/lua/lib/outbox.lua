-- The batches in a queue's outbox. A batch has a `reason`, its messages' `envelopes`, and either the id
-- of its move `task` or its dead letters' `ranks`. The records stay in their chunks until it is settled.
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local lanes = require 'outbox.lanes'
local marks = require 'chunks.marks'
local places = require 'queues.places'
local queue = require 'queues.queue'
local records = require 'chunks.records'

local outbox = {
  -- Why a batch is leaving.
  DEAD = 'dead',
  REDRIVEN = 'redriven',
  MOVED = 'moved',
  RESULTS = 'results', -- of messages that were completed
}

local function field(lane, number)
  return string.format('%d ', number) .. lane.id
end

-- The messages must be marked as leaving, and be no more than one script can afford.
function outbox.append(lane, messages, kind)
  local batch = {
    reason = kind.reason,
    made_at = clock.now,
    task = kind.task,
    ranks = kind.ranks,
    generation = queue.generation,
    dead_era = queue.counts.dead_era,
    envelopes = envelope.pack_each(messages),
  }
  redis.call('HSET', keys.batches, field(lane, lane.next), cmsgpack.pack(batch))
  lane.next, lane.count = lane.next + 1, lane.count + #messages
  lanes.save(lane)
end

-- Adds a batch for each `target` that the messages name, and returns those. `kind` has the reason
-- and task. A lane that was idle is to have a mover at `at`.
function outbox.add(messages, kind, at)
  local targets, by_target = {}, {}
  for _, message in ipairs(messages) do
    if not by_target[message.target] then
      targets[#targets + 1], by_target[message.target] = message.target, {}
    end
    table.insert(by_target[message.target], message)
  end
  for _, target in ipairs(targets) do
    outbox.append(lanes.open(target, at), by_target[target], kind)
  end
  return targets
end

-- The same, for messages that are live until now.
function outbox.send(messages, kind, at)
  places.remove(messages, marks.LEAVING)
  return outbox.add(messages, kind, at)
end

-- Makes a batch of the next dead letters, if they are for this lane's target.
function outbox.forward_dead_letters(lane)
  local messages = {}
  for i, message in ipairs(lane.target == queue.rules.target and dead.next_to_forward() or {}) do
    if not queue.afford(message.size) then
      break
    end
    messages[i] = message
  end
  if #messages > 0 then
    outbox.append(lane, messages, { reason = outbox.DEAD, ranks = dead.ranks_of(messages) })
    records.mark(messages, marks.LEAVING)
    dead.unindex(messages)
  end
end

-- Dead letters follow the queue's present settings, so correcting those frees any that are stuck.
function outbox.review_dead_letters()
  if redis.call('EXISTS', keys.forwarding) == 0 then
    return
  elseif queue.rules.target then
    lanes.open(queue.rules.target, clock.now)
  elseif queue.rules.max_receives then
    -- They are the queue's own dead letters now.
    redis.call('UNLINK', keys.forwarding)
    queue.count_indexes = require 'queues.index_bytes'
  else
    -- It no longer dead-letters at all.
    dead.revive(dead.next_to_forward())
    queue.behind = true
  end
end

function outbox.first_batch(lane)
  return lane.first < lane.next and cmsgpack.unpack(redis.call('HGET', keys.batches, field(lane, lane.first))) or nil
end

-- Of messages that are coming in, frees those whose ids this queue already has, and returns the others.
-- One may have reached its target and been sent back before its batch was settled.
function outbox.drop_copies(messages)
  local ids, new, copies = {}, {}, {}
  for i, message in ipairs(messages) do
    ids[i] = message.id
  end
  local live = redis.call('HMGET', keys.envelopes, unpack(ids))
  local parked = redis.call('HMGET', keys.dead_envelopes, unpack(ids))
  for i, message in ipairs(messages) do
    table.insert((live[i] or parked[i]) and copies or new, message)
  end
  records.mark(copies, marks.GONE)
  return new
end

-- Removes the lane's first batch. Unless it has arrived, its messages go back to where they were, if
-- that queue was not deleted, nor its dead letters purged. Results were nowhere, and so are dropped.
function outbox.settle(lane, has_arrived)
  local batch, messages = outbox.first_batch(lane), {}
  for i, packed in ipairs(batch.envelopes) do
    messages[i] = envelope.unpack(packed)
  end
  local was_purged = batch.reason == outbox.DEAD and batch.dead_era ~= queue.counts.dead_era
  if batch.reason == outbox.RESULTS then
    queue.counts.results = queue.counts.results - #messages
    records.mark(messages, marks.GONE)
  elseif has_arrived or was_purged or batch.generation ~= queue.generation then
    records.mark(messages, marks.GONE)
  elseif batch.reason == outbox.DEAD then
    local letters = outbox.drop_copies(messages)
    records.mark(letters, marks.DEAD)
    dead.index(letters, batch.ranks, true)
  else
    places.take_in(outbox.drop_copies(messages))
  end
  if batch.task then
    require('queues.tasks').settle(batch.task, #messages, has_arrived)
  end
  redis.call('HDEL', keys.batches, field(lane, lane.first))
  lane.first, lane.count, lane.since = lane.first + 1, lane.count - #messages, clock.now
end

return outbox
