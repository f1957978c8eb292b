-- Adds chunks to the ready list. Each is a manifest with `sent_at` and `due_at`, and is counted in.
local keys = require 'queues.keys'
local layout = require 'layouts.ready_entry'
local queue = require 'queues.queue'

return function(entries)
  local packed = {}
  for i = 1, #entries do
    packed[i] = layout.pack(entries[i])
    queue.needs_tending(queue.expires_at(entries[i]))
  end
  if #packed > 0 then
    redis.call('RPUSH', keys.ready, unpack(packed))
  end
end
