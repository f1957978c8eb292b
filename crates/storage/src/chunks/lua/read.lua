#!lua flags=allow-oom
-- Reads chunks, kept or not. It is not declared read-only, so that its reply is confirmed as a
-- write's is: a former primary's word that a chunk is missing must not be believed.
--   ARGV   ids
--   Reply  for each, what lib/fetch.lua gives
local fetch = require 'chunks.fetch'

local chunks = {}
for i, id in ipairs(ARGV) do
  chunks[i] = fetch(id)
end
return chunks
