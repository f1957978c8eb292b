-- What a queue's indexes count as, beyond the bytes that each message counts for itself. It is found
-- afresh from their lengths, so it cannot drift. Each figure allows for the longest names.
local keys = require 'queues.keys'
local marks = require 'chunks.marks'
local queue = require 'queues.queue'

local MAP, ENVELOPE, PLACE_IN_LINE, GROUP, FOREIGN_OR_FORWARDED = 250, 240, 240, 260, 200

return function()
  local counts = queue.counts
  local bytes = MAP * (redis.call('HLEN', keys.maps) + counts.kept) + marks.RUN * redis.call('HLEN', keys.runs)
    + ENVELOPE * counts.leaving
  if redis.call('EXISTS', keys.envelopes, keys.dead_envelopes) == 0 then
    return bytes
  end
  return bytes
    + ENVELOPE * (redis.call('HLEN', keys.envelopes) + redis.call('HLEN', keys.dead_envelopes))
    + PLACE_IN_LINE * redis.call('ZCARD', keys.lines)
    + GROUP * (redis.call('ZCARD', keys.ring) + redis.call('HLEN', keys.busy))
    + FOREIGN_OR_FORWARDED * (redis.call('ZCARD', keys.foreign_dead) + redis.call('ZCARD', keys.forwarding))
end
