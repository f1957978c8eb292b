-- On a target: lets in each part of a lane once. A lane's parts have rising numbers, which are an outbox's
-- batches or a log's spots, and the target remembers the last that it took. Each function takes an
-- `Arrival`, packed.
local keys = require 'queues.keys'
local layout = require 'layouts.arrival'
local queue = require 'queues.queue'

-- The most for each; see queues/lua/lib/index_bytes.lua.
local LEAVING_INDEX_BYTES = 490

local gate = {}

-- A target's *pass* changes whenever it forgets a lane, and differs between queues of one name.
function gate.pass()
  return queue.generation .. string.format('%d', queue.counts.forgotten)
end

-- What is leaving does not count, since it may be waiting for this very room. An empty queue takes one part
-- even if that is larger than its limit, or it could never arrive.
function gate.has_room(bytes, is_one_part)
  local counts, limit = queue.counts, queue.rules.max_bytes or math.huge
  if is_one_part and limit > 0 and counts.live_bytes + counts.dead_bytes == 0 then
    return true
  end
  local staying = math.max(0, queue.stored_bytes - counts.outbox_bytes - LEAVING_INDEX_BYTES * counts.leaving)
  return staying < limit and staying + bytes <= limit
end

-- 'had' and the last number that it took; 'pass' and the pass that the mover needs; 'full'; or nothing.
function gate.refusal(packed)
  local arrival = layout.unpack(packed)
  local last = tonumber(redis.call('HGET', keys.arrivals, arrival.lane))
  if last and arrival.first <= last then
    return { 'had', last }
  elseif not last and arrival.pass ~= gate.pass() then
    -- Another mover may have brought this, and then had the lane forgotten.
    return { 'pass', gate.pass() }
  elseif not gate.has_room(arrival.footprint, arrival.first == arrival.last) then
    return { 'full' }
  end
end

function gate.note(packed)
  local arrival = layout.unpack(packed)
  redis.call('HSET', keys.arrivals, arrival.lane, string.format('%d', arrival.last))
end

return gate
