-- For a script's reply: a chunk's bytes; its location in a list, if it is spilled; or false.
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local records = require 'chunks.records'

return function(id)
  local chunk = redis.call('HGET', keys.chunks, id) or redis.call('HGET', keys.kept_chunks, id)
  local map = not chunk and queue.counts and records.map_of(id)
  return chunk or (map and map.location ~= '' and { map.location }) or false
end
