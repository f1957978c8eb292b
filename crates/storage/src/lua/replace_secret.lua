#!lua flags=allow-oom
-- Gives the store to another USHER_SECRET.
--   KEYS   the store's own record
--   ARGV   the new secret's fingerprint
redis.call('HSET', KEYS[1], 'fingerprint', ARGV[1])
return 1
