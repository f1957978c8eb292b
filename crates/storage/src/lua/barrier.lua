#!lua flags=allow-oom
-- Writes something, so that a WAIT after it covers all that the primary has done so far.
--   KEYS   a key that is used for nothing else
redis.call('SET', KEYS[1], 1)
return 1
