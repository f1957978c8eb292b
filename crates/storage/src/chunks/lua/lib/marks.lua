-- What a chunk's map may say of a record. Every counter of messages and bytes follows the marks.
local queue = require 'queues.queue'

-- What the store needs for a message besides its record; `OVERHEAD_BYTES` in send.rs is the same.
local OVERHEAD = 160

local marks = {
  LISTED = 'L', -- ready, and never delivered
  IN_RUN = 'R',
  ENVELOPED = 'E', -- any other live message
  DEAD = 'D',
  LEAVING = 'O', -- in the outbox
  GONE = '.',
}

local BYTES = { L = 'live_bytes', R = 'live_bytes', E = 'live_bytes', D = 'dead_bytes', O = 'outbox_bytes' }
local MESSAGES = { L = 'listed', R = 'in_runs', O = 'leaving' }

-- What `count` records of `size` bytes in all count as.
function marks.footprint(count, size)
  return size + count * OVERHEAD
end

-- Adds to the counters of a mark; the amounts may be negative.
function marks.count(mark, count, footprint)
  local counts, bytes, messages = queue.counts, BYTES[mark], MESSAGES[mark]
  if bytes then
    counts[bytes] = counts[bytes] + footprint
  end
  if messages then
    counts[messages] = counts[messages] + count
  end
end

return marks
