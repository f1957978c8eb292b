#!lua
-- Layout 1: claims an empty store for one USHER_SECRET.
--   KEYS   the store's own record
--   ARGV   the secret's fingerprint
redis.call('HSETNX', KEYS[1], 'fingerprint', ARGV[1])
redis.call('HSETNX', KEYS[1], 'layout', 1)
return 'ok'
