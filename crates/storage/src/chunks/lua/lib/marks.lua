-- What a chunk's map may say of a record. Every counter of messages and bytes follows the marks.
local counts = require('queues.queue').counts

local marks = {
  LISTED = 'L', -- ready, and never delivered
  IN_RUN = 'R',
  ENVELOPED = 'E', -- any other live message
  DEAD = 'D',
  LEAVING = 'O', -- in the outbox
  GONE = '.',

  -- What the store needs for a message besides its record; `OVERHEAD_BYTES` in bookkeeping.rs is the same.
  OVERHEAD = 160,
  -- The same for a run.
  RUN = 240,
}

-- Adds to the counters of a mark; the amounts may be negative.
function marks.count(mark, count, bytes)
  if mark == marks.DEAD then
    counts.dead_bytes = counts.dead_bytes + bytes
  elseif mark == marks.LEAVING then
    counts.outbox_bytes, counts.leaving = counts.outbox_bytes + bytes, counts.leaving + count
  elseif mark ~= marks.GONE then
    counts.live_bytes = counts.live_bytes + bytes
    counts.listed = counts.listed + (mark == marks.LISTED and count or 0)
    counts.in_runs = counts.in_runs + (mark == marks.IN_RUN and count or 0)
  end
end

-- The bytes of all the records in a manifest.
function marks.size_of(manifest)
  return (struct.unpack('>I4', manifest.ends, #manifest.ends - 3))
end

-- Counts in a chunk that has just been written, all of whose records have one mark.
function marks.admit(manifest, mark)
  local count = #manifest.indexes
  marks.count(mark, count, marks.size_of(manifest) + count * marks.OVERHEAD)
end

return marks
