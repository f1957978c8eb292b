#!lua flags=no-writes
-- Reads a partition's share of the spill, and names its queues that hold the most memory.
--   KEYS   the partition's spill total, and its queues by memory
--   ARGV   a text that their addresses must hold
--   Reply  the total; the address and bytes of each
local LOOKED_AT, NAMED = 1000, 16

local text, named = ARGV[1], {}
local ranked = redis.call('ZREVRANGE', KEYS[2], 0, LOOKED_AT - 1, 'WITHSCORES')
for i = 1, #ranked, 2 do
  if #named < 2 * NAMED and string.find(ranked[i], text, 1, true) then
    named[#named + 1], named[#named + 2] = ranked[i], ranked[i + 1]
  end
end
return { redis.call('GET', KEYS[1]) or 0, named }
