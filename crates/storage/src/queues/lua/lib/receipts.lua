-- Reads receipts, whose signatures the server has already checked.
local clock = require 'clock'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

-- The outcomes of using a receipt, a byte each; `outcome` in receipt.rs reads them.
local receipts = {
  DONE = '\0',
  FOREIGN = '\1', -- from an earlier queue of this name
  STALE = '\2',
  GONE = '\3',
  TOO_LONG = '\4',
}

-- Each receipt is packed as a generation, an id, a lease, whether SQS's rules apply, and a timeout.
-- plain.lua reads the same. Each gets the live message of its id as `message`, if there is one.
function receipts.read(packed)
  local list, ids, at = {}, {}, 1
  while at <= #packed do
    local generation, id, lease, sqs, timeout
    generation, id, lease, sqs, timeout, at = struct.unpack('>c8c16c8BI4', packed, at)
    ids[#ids + 1] = id
    list[#ids] = { foreign = generation ~= queue.generation, id = id, lease = lease, sqs = sqs == 1, timeout = timeout }
  end
  local _, by_id = envelope.load(keys.envelopes, ids)
  for _, receipt in ipairs(list) do
    receipt.message = by_id[receipt.id]
  end
  return list
end

-- Whether the receipt's delivery is the latest and its timeout has not ended.
function receipts.is_live(receipt, message)
  return message.lease == receipt.lease and message.place == envelope.IN_FLIGHT and message.hidden_until > clock.now
end

-- REST honours the latest receipt. SQS honours any on a standard queue, and a live one on FIFO.
function receipts.is_honoured(receipt, message)
  if receipt.sqs then
    return not queue.rules.fifo or receipts.is_live(receipt, message)
  end
  return message.lease == receipt.lease
end

return receipts
