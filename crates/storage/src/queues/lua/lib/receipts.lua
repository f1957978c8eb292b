-- Treats receipts one by one. The server has already checked their signatures.
local clock = require 'clock'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

-- Why a receipt is refused; `outcome` in receipt.rs reads these.
local receipts = {
  FOREIGN = 1, -- from an earlier queue of this name
  STALE = 2,
  GONE = 3,
  TOO_LONG = 4,
  NO_ROOM = 5,
  NOT_REACHED = 6, -- the script ran out of its allowance

  -- For the reply, in pairs: a refused receipt's number, from 0, and why.
  refusals = {},
}

function receipts.refuse(receipt, reason)
  table.insert(receipts.refusals, receipt.number)
  table.insert(receipts.refusals, reason)
end

-- The receipts of these ranges, less the foreign ones, which it refuses. Each has its `range`, and
-- the live `message` of its id if there is one; two receipts for one id share it.
function receipts.each(ranges)
  local list, in_runs, ids = {}, {}, {}
  for _, range in ipairs(ranges) do
    local chunk, first = string.sub(range.first, 1, -2), string.byte(range.first, -1)
    for index = first, first + range.count - 1 do
      local id = chunk .. string.char(index)
      local receipt = { id = id, range = range, number = range.number + index - first, message = nil }
      if range.generation ~= queue.generation then
        receipts.refuse(receipt, receipts.FOREIGN)
      else
        list[#list + 1] = receipt
        in_runs[id] = in_runs[id] or (range.run and require('queues.run_members').find(range.run, index)) or nil
        ids[#ids + 1] = not in_runs[id] and id or nil
      end
    end
  end
  local _, enveloped = envelope.load(keys.envelopes, ids)
  for _, receipt in ipairs(list) do
    receipt.message = in_runs[receipt.id] or enveloped[receipt.id]
  end
  return list
end

-- The same, of packed ranges.
function receipts.read(packed)
  local ranges, names = require('queues.ranges')(packed)
  require('queues.runs').attach(ranges, names)
  return receipts.each(ranges)
end

-- Whether the receipt's delivery is the latest and its timeout has not ended.
function receipts.is_live(receipt, message)
  return message.lease == receipt.range.lease and message.place == envelope.IN_FLIGHT
    and message.hidden_until > clock.now
end

-- REST honours the latest receipt. SQS honours any on a standard queue, and a live one on FIFO.
function receipts.is_honoured(receipt, message)
  if receipt.range.is_sqs == 1 then
    return not queue.rules.fifo or receipts.is_live(receipt, message)
  end
  return message.lease == receipt.range.lease
end

-- Why the receipt's consumer may no longer say when its message is next delivered, if it may not.
function receipts.why_not_held(receipt)
  local message = receipt.message
  if not message then
    return receipts.GONE
  elseif not receipts.is_honoured(receipt, message) or message.adjusted == envelope.FAILED then
    return receipts.STALE
  -- Once a FIFO lease has ended, the group may have passed to another consumer.
  elseif queue.rules.fifo and not receipts.is_live(receipt, message) then
    return receipts.STALE
  end
end

-- The messages that are still under the leases of these receipts.
function receipts.still_leased(packed)
  local messages = {}
  for _, receipt in ipairs(receipts.read(packed)) do
    local message = receipt.message
    messages[#messages + 1] = message and message.lease == receipt.range.lease and message or nil
  end
  return messages
end

return receipts
