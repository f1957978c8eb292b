#!lua flags=no-writes
-- Reads a page's worth of `spillable`, oldest first.
--   ARGV   how many to pass over, the most chunks, the most counted bytes
--   Reply  an entry for each, packed, with its wanted records; 1 if more follow; nil if nothing is
--          left of the queue
local keys = require 'queues.keys'
local layout = require 'layouts.ready_entry'
local maps = require 'chunks.maps'
local queue = require 'queues.queue'
local wanted = require 'chunks.wanted'

if not queue.counts then
  return nil
end

local entries = wanted.fill_page(tonumber(ARGV[2]), tonumber(ARGV[3]), function(skipped, count)
  local step = redis.call('ZRANGE', keys.spillable, ARGV[1] + skipped, ARGV[1] + skipped + count - 1)
  maps.load(step)
  for i = 1, #step do
    step[i] = { chunk = step[i], indexes = '', ends = '', sent_at = 0, due_at = 0 }
  end
  return step
end)
for i = 1, #entries do
  entries[i] = layout.pack(entries[i])
end
return { table.concat(entries), redis.call('ZCARD', keys.spillable) > ARGV[1] + #entries and 1 or 0 }
