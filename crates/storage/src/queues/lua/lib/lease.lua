-- Leases any kind of message to the callers of consume.lua, and returns the deliveries.
local clock = require 'clock'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'
local take = require 'queues.take'

local now = clock.now
local ids, envelopes, bytes = {}, {}, 0

local function deliver(messages)
  for i, packed in ipairs(places.move(messages, envelope.IN_FLIGHT)) do
    ids[#ids + 1], envelopes[#envelopes + 1], bytes = messages[i].id, packed, bytes + messages[i].size
  end
end

-- Deals messages to the callers in order.
local function deal(callers, wanted, lease)
  local serving = 1
  take(wanted, function(messages)
    for _, message in ipairs(messages) do
      while callers[serving].got == callers[serving].wanted do
        serving = serving + 1
      end
      local caller = callers[serving]
      caller.got = caller.got + 1
      message.receives = message.receives + 1
      message.first_received_at = message.first_received_at > 0 and message.first_received_at or now
      message.received_at, message.hidden_until = now, now + caller.timeout
      message.lease, message.adjusted = lease, 0
    end
    deliver(messages)
  end)
end

-- Gives a retried attempt its messages again, if nothing has happened to any of them.
local function replay(caller, memo)
  local attempt = cmsgpack.unpack(memo)
  local messages, size = envelope.load(keys.envelopes, attempt.ids), 0
  for _, message in ipairs(messages) do
    if message.lease ~= attempt.lease or message.adjusted == envelope.TIMEOUT_CHANGED then
      return false
    end
    message.hidden_until, message.adjusted = now + caller.timeout, envelope.REPLAYED
    size = size + message.size
  end
  if #messages < #attempt.ids or #messages > caller.wanted then
    return false
  elseif queue.afford(size) then
    deliver(messages)
    groups.review()
    caller.got = #messages
  end
  return true
end

local function serve_attempt(caller, lease)
  local memos, name = require 'queues.memos', 'attempt ' .. caller.attempt_id
  local memo = memos.get(name)
  if not (memo and replay(caller, memo)) then
    deal({ caller }, caller.wanted, lease)
    if caller.got > 0 then
      memos.put(name, cmsgpack.pack({ lease = lease, ids = { unpack(ids, #ids - caller.got + 1) } }))
    end
  end
end

return function(callers, wanted, lease)
  if not queue.rules.fifo then
    deal(callers, wanted, lease)
  else
    -- One caller at a time, so that no group is split between two.
    for _, caller in ipairs(callers) do
      if caller.wanted > 0 and caller.attempt_id ~= '' then
        serve_attempt(caller, lease)
      else
        deal({ caller }, caller.wanted, lease)
      end
    end
  end
  local more = queue.behind or redis.call('EXISTS', keys.ready, keys.returned, keys.ring) > 0
  return { ids = ids, envelopes = envelopes, bytes = bytes, more = more }
end
