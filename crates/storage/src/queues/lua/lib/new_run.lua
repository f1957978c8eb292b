-- Makes the run for some `indexes` of an entry of the ready list. It has the manifest if `is_whole`.
-- Returns its name, the run packed, and its score in `run_ends`.
local clock = require 'clock'
local layout = require 'layouts.run'
local queue = require 'queues.queue'

return function(entry, indexes, is_whole, token, hidden_until)
  local first, ends_at = string.sub(indexes, 1, 1), math.min(hidden_until, queue.expires_at(entry))
  local run = {
    name = entry.chunk .. first,
    last = string.byte(indexes, -1),
    lease = string.sub(token, 1, -2) .. first,
    sent_at = entry.sent_at,
    due_at = entry.due_at,
    received_at = clock.now,
    hidden_until = hidden_until,
    indexes = is_whole and entry.indexes or '',
    ends = is_whole and entry.ends or '',
  }
  queue.needs_tending(ends_at)
  return run.name, layout.pack(run), string.format('%d', ends_at)
end
