-- Leases messages to the callers of consume.lua.
local bulk = require 'bulk'
local clock = require 'clock'
local queue = require 'queues.queue'
local ready_list = require 'queues.ready_list'
local runs = require 'queues.runs'
local take = require 'queues.take'

local now = clock.now

local leased = {
  -- In order and in pairs: a run and its members' indexes, or an envelope and ''.
  deliveries = {},
  -- The messages among them that have envelopes.
  messages = {},
  -- The chunks of those whose timeout is zero.
  unprotected = {},
}
local deliveries = leased.deliveries

local function add_delivery(packed, indexes)
  local at = #deliveries + 1
  deliveries[at], deliveries[at + 1] = packed, indexes
  return at
end

-- Each message's `delivery` says where in `deliveries` its envelope belongs.
local function deliver(messages)
  local in_flight = require('queues.envelope').IN_FLIGHT
  for i, packed in ipairs(require('queues.places').move(messages, in_flight)) do
    deliveries[messages[i].delivery], leased.messages[#leased.messages + 1] = packed, messages[i]
  end
end

-- Returns a function that counts up to `count` messages out to the next callers who share a timeout,
-- and says how many they took and what the timeout is.
local function dealer(callers)
  local serving = 1
  return function(count)
    while callers[serving].got == callers[serving].wanted do
      serving = serving + 1
    end
    local timeout, left = callers[serving].timeout, count
    while left > 0 and callers[serving].timeout == timeout do
      local caller = callers[serving]
      local share = math.min(left, caller.wanted - caller.got)
      caller.got, left = caller.got + share, left - share
      serving = serving + (left > 0 and 1 or 0)
    end
    return count - left, timeout
  end
end

local function deal(callers, wanted, lease)
  local count_out = dealer(callers)
  take(wanted, function(items)
    local messages, adds = {}, {}
    for _, item in ipairs(items) do
      while item do
        local count, timeout = count_out(item.count or 1)
        if timeout == 0 then
          table.insert(leased.unprotected, item.count and item.entry.chunk or string.sub(item.address, 1, -2))
        end
        if item.count then
          local span
          span, item = ready_list.split(item, count)
          add_delivery(runs.start(span, lease, now + timeout, adds))
        else
          item.receives, item.lease, item.adjusted = item.receives + 1, lease, 0
          item.first_received_at = item.first_received_at > 0 and item.first_received_at or now
          item.received_at, item.hidden_until, item.delivery = now, now + timeout, add_delivery('', '')
          messages[#messages + 1], item = item, nil
        end
      end
    end
    bulk.run(adds)
    if #messages > 0 then
      deliver(messages)
    end
  end)
end

-- Gives a retried attempt its messages again, if nothing has happened to any of them.
local function replay(caller, memo)
  local envelope, attempt = require 'queues.envelope', cmsgpack.unpack(memo)
  local messages, size = envelope.load(require('queues.keys').envelopes, attempt.ids), 0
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
    for _, message in ipairs(messages) do
      message.delivery = add_delivery('', '')
    end
    deliver(messages)
    require('queues.groups').review()
    caller.got = #messages
  end
  return true
end

local function serve_attempt(caller, lease)
  local memos, name = require 'queues.memos', 'attempt ' .. caller.attempt_id
  local memo = memos.get(name)
  if not (memo and replay(caller, memo)) then
    deal({ caller }, caller.wanted, lease)
    local ids = {}
    for i = 1, caller.got do
      ids[i] = leased.messages[#leased.messages - caller.got + i].id
    end
    if #ids > 0 then
      memos.put(name, cmsgpack.pack({ lease = lease, ids = ids }))
    end
  end
end

-- Sets each caller's `got`.
return function(callers, wanted, lease)
  if not queue.rules.fifo then
    deal(callers, wanted, lease)
    return leased
  end
  -- One caller at a time, so that no group is split between two.
  for _, caller in ipairs(callers) do
    if caller.wanted > 0 and caller.attempt_id ~= '' then
      serve_attempt(caller, lease)
    else
      deal({ caller }, caller.wanted, lease)
    end
  end
  return leased
end
