-- Reads receipts, whose signatures the server has already checked. They come sorted into ranges of
-- neighbours; see `ReceiptRange` in receipt.rs.
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.receipt_range'
local queue = require 'queues.queue'
local runs = require 'queues.runs'

-- Why a receipt is refused; `outcome` in receipt.rs reads these.
local receipts = {
  FOREIGN = 1, -- from an earlier queue of this name
  STALE = 2,
  GONE = 3,
  TOO_LONG = 4,

  -- For the reply, in pairs: a refused receipt's number, from 0, and why.
  refusals = {},
}

function receipts.refuse(receipt, reason)
  table.insert(receipts.refusals, receipt.number)
  table.insert(receipts.refusals, reason)
end

-- Each range gets the `number` of its first receipt, and the `run` of its lease if there is one.
function receipts.ranges(packed)
  local ranges, names, number, at = {}, {}, 0, 1
  while at <= #packed do
    local range
    range, at = layout.unpack(packed, at)
    range.number, number = number, number + range.count
    ranges[#ranges + 1], names[#ranges + 1] = range, runs.name_of(range.chunk, range.lease)
  end
  if queue.counts.in_runs > 0 then
    local by_name = runs.load(names)
    for i, range in ipairs(ranges) do
      local run = by_name[names[i]]
      range.run = run and run.lease == range.lease and range.generation == queue.generation and run
    end
  end
  return ranges
end

-- The receipts of these ranges, less the foreign ones, which it refuses. Each has its `range`, and
-- the live `message` of its id if there is one; two receipts for one id share it.
function receipts.each(ranges)
  local list, in_runs, ids = {}, {}, {}
  for _, range in ipairs(ranges) do
    for index = range.first, range.first + range.count - 1 do
      local id = range.chunk .. string.char(index)
      local receipt = { id = id, range = range, number = range.number + index - range.first }
      if range.generation ~= queue.generation then
        receipts.refuse(receipt, receipts.FOREIGN)
      else
        list[#list + 1] = receipt
        in_runs[id] = in_runs[id] or (range.run and runs.member(range.run, index)) or nil
        ids[#ids + 1] = not in_runs[id] and id or nil
      end
    end
  end
  local _, enveloped = require('queues.envelope').load(keys.envelopes, ids)
  for _, receipt in ipairs(list) do
    receipt.message = in_runs[receipt.id] or enveloped[receipt.id]
  end
  return list
end

-- Whether the receipt's delivery is the latest and its timeout has not ended.
function receipts.is_live(receipt, message)
  return message.lease == receipt.range.lease
    and message.place == require('queues.envelope').IN_FLIGHT
    and message.hidden_until > clock.now
end

-- REST honours the latest receipt. SQS honours any on a standard queue, and a live one on FIFO.
function receipts.is_honoured(receipt, message)
  if receipt.range.is_sqs == 1 then
    return not queue.rules.fifo or receipts.is_live(receipt, message)
  end
  return message.lease == receipt.range.lease
end

-- The messages that are still under the leases of these receipts.
function receipts.still_leased(packed)
  local messages = {}
  for _, receipt in ipairs(receipts.each(receipts.ranges(packed))) do
    local message = receipt.message
    messages[#messages + 1] = message and message.lease == receipt.range.lease and message or nil
  end
  return messages
end

return receipts
