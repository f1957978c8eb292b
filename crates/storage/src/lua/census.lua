#!lua flags=no-writes
-- Counts a partition's things, and names its largest.
--   KEYS   the index of due work, then the ranking of each kind
--   ARGV   how many of each kind to name
--   Reply  how late the oldest due work is, then for each kind: how many there are, and the
--          address and size of the largest
local clock = require 'clock'
local sorted = require 'sorted'

local reply = { math.max(0, clock.now - sorted.first_score(KEYS[1])) }
for i = 2, #KEYS do
  reply[i] = { redis.call('ZCARD', KEYS[i]), redis.call('ZREVRANGE', KEYS[i], 0, ARGV[1] - 1, 'WITHSCORES') }
end
return reply
