-- What a delivery that has failed does to its message.
local layout = require 'layouts.stored_error'
local queue = require 'queues.queue'

local counts, rules = queue.counts, queue.rules

local failure = {
  -- One of the causes of `StoredError` in format/envelope.rs.
  TIMED_OUT = 1,
}

-- For a live message, whose envelope is then to be written.
function failure.record(message, at, cause, reason)
  local last_error = layout.pack({ at = at, cause = cause, reason = reason })
  counts.live_bytes = counts.live_bytes + #last_error - #message.last_error
  -- A consumer may report a failure after its timeout has.
  local is_counted = message.last_error ~= '' and layout.unpack(message.last_error).at > message.received_at
  counts.failed = counts.failed + (is_counted and 0 or 1)
  message.last_error = last_error
end

-- How long the message waits before its next delivery.
function failure.backoff(message)
  if not rules.backoff_initial then
    return 0
  end
  return math.min(rules.backoff_max, rules.backoff_initial * 2 ^ (message.receives - message.inherited - 1))
end

return failure
