#!lua flags=allow-oom
-- Makes a real write, which shows that the primary takes writes, and lets a WAIT after it cover all
-- that the primary has done so far. What it writes is a mark that changes only if data is lost.
--   KEYS   a key that is used for nothing else
--   ARGV   a random mark, for a key that has none
--   Reply  the mark, and the replication offset before this write
local offset = redis.call('INFO', 'replication'):match('master_repl_offset:(%d+)')
local mark = redis.call('GET', KEYS[1]) or ARGV[1]
redis.call('SET', KEYS[1], mark)
return { mark, offset or 0 }
