-- The id of each of these chunks and what fetch.lua gives, up to a bound, for a script's reply.
local fetch = require 'chunks.fetch'
local queue = require 'queues.queue'

return function(ids)
  local chunks, seen, bytes = {}, {}, 0
  for _, id in ipairs(ids) do
    if not seen[id] and bytes < 2 * queue.BYTES_PER_SCRIPT then
      local chunk = fetch(id) or ''
      seen[id], bytes, chunks[#chunks + 1] = true, bytes + #chunk, { id, chunk }
    end
  end
  return chunks
end
