#!lua flags=no-writes
-- Reads the start of a partition's index of due work.
--   KEYS   the index
--   ARGV   how many entries to read
--   Reply  for each: its address, and the milliseconds until it is due (0 if it is)
local clock = require 'clock'

local entries = redis.call('ZRANGE', KEYS[1], 0, ARGV[1] - 1, 'WITHSCORES')
for i = 2, #entries, 2 do
  entries[i] = math.max(0, entries[i] - clock.now)
end
return entries
