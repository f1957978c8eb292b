-- Deals ready messages out to the callers of consume.lua, and leases them.
local clock = require 'clock'
local deliveries = require 'queues.deliveries'
local queue = require 'queues.queue'

local lease = {
  -- The chunks of the messages whose timeout is zero.
  unprotected = {},
}

-- Counts up to `count` messages out to the next callers who share a timeout. Returns how many they
-- took, and the timeout. `callers.serving` is the first who may want more.
local function count_out(callers, count)
  local serving = callers.serving or 1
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
  callers.serving = serving
  return count - left, timeout
end

-- `slots` says where in `deliveries` each envelope belongs.
function lease.deliver(messages, slots)
  for i, packed in ipairs(require('queues.places').move(messages, require('queues.envelope').IN_FLIGHT)) do
    deliveries[slots[i]] = packed
  end
end

-- Leases items (see ready.lua) under a random `token`. The callers must want at least as many.
function lease.deal(items, callers, token)
  local now, messages, slots = clock.now, {}, {}
  for i = 1, #items do
    local item, dealt = items[i], 0
    while dealt < (item.count or 1) do
      local at, count, timeout = #deliveries + 1, count_out(callers, (item.count or 1) - dealt)
      if item.count then
        deliveries[at], deliveries[at + 1] =
          require('queues.runs').start(item.entry, item.from + dealt, count, token, now + timeout)
      else
        item.receives, item.lease, item.adjusted = item.receives + 1, token, 0
        item.first_received_at = item.first_received_at > 0 and item.first_received_at or now
        item.received_at, item.hidden_until = now, now + timeout
        deliveries[at], deliveries[at + 1], messages[#messages + 1], slots[#slots + 1] = '', '', item, at
      end
      if timeout == 0 then
        table.insert(lease.unprotected, item.count and item.entry.chunk or string.sub(item.address, 1, -2))
      end
      dealt = dealt + count
    end
  end
  if #messages > 0 then
    lease.deliver(messages, slots)
  end
end

-- With nothing else ready, and nothing expired, `take` would choose exactly these spans.
function lease.deal_listed(callers, wanted, token)
  local spans, gave_up_at = require('queues.ready_list').spans(wanted)
  queue.behind = queue.behind or gave_up_at ~= nil
  for i = 1, #spans do
    if not queue.afford(spans[i].size) then
      spans = { unpack(spans, 1, i - 1) }
      break
    end
  end
  lease.deal(spans, callers, token)
end

return lease
