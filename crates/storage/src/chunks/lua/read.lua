#!lua flags=allow-oom
-- Reads chunks, kept or not. It is not declared read-only, so that its reply is confirmed as a
-- write's is: a former primary's word that a chunk is missing must not be believed.
--   ARGV   ids
--   Reply  each chunk, or nil
local keys = require 'queues.keys'

local chunks = {}
for i, id in ipairs(ARGV) do
  chunks[i] = redis.call('HGET', keys.chunks, id) or redis.call('HGET', keys.kept_chunks, id)
end
return chunks
