-- Serves the callers of a FIFO queue, one at a time so that no group is split between two. A retry
-- of an attempt gets the same messages again.
local clock = require 'clock'
local deliveries = require 'queues.deliveries'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local lease = require 'queues.lease'
local queue = require 'queues.queue'
local take = require 'queues.take'

-- How many more messages may be delivered. Those of a replay already have been.
local allowed

-- Returns the ids of the messages that the caller got.
local function serve(caller, token)
  local ids = {}
  take(math.min(caller.wanted, allowed), function(messages)
    lease.deal(messages, { caller }, token)
    for i = 1, #messages do
      ids[#ids + 1] = messages[i].id
    end
  end)
  allowed = allowed - #ids
  return ids
end

-- Applies only if nothing has happened to any of the messages.
local function replay(caller, attempt)
  local messages, size = envelope.load(keys.envelopes, attempt.ids), 0
  for _, message in ipairs(messages) do
    if message.lease ~= attempt.lease or (message.adjusted ~= 0 and message.adjusted ~= envelope.REPLAYED) then
      return false
    end
    message.hidden_until, message.adjusted = clock.now + caller.timeout, envelope.REPLAYED
    size = size + message.size
  end
  if #messages < #attempt.ids or #messages > caller.wanted then
    return false
  elseif queue.afford(size) then
    local slots = {}
    for i = 1, #messages do
      slots[i] = #deliveries + 1
      deliveries[slots[i]], deliveries[slots[i] + 1] = '', ''
    end
    lease.deliver(messages, slots)
    groups.review()
    caller.got, caller.is_replay = #messages, true
  end
  return true
end

local function serve_attempt(caller, token)
  local memos, name = require 'queues.memos', 'attempt ' .. caller.attempt_id
  local memo = memos.get(name)
  if not (memo and replay(caller, cmsgpack.unpack(memo))) then
    local ids = serve(caller, token)
    if #ids > 0 then
      memos.put(name, cmsgpack.pack({ lease = token, ids = ids }))
    end
  end
end

return function(callers, most, token)
  allowed = most
  for _, caller in ipairs(callers) do
    if caller.wanted > 0 and caller.attempt_id ~= '' then
      serve_attempt(caller, token)
    else
      serve(caller, token)
    end
  end
end
