-- What each deduplication id and receive attempt id of the last five minutes led to.
local keys = require 'queues.keys'
local memos = require 'memos'
local queue = require 'queues.queue'
local usage = require 'usage'

local function count_memos(change)
  queue.counts.live_bytes = queue.counts.live_bytes + change * usage.MEMO_BYTES
end

local owner = { STEP = queue.STEP, needs_tending = queue.needs_tending, count_memos = count_memos }
return memos(keys, owner, 5 * 60 * 1000)
