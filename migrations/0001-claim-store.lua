#!lua
-- Claims an empty store for one USHER_SECRET. It has nothing to convert, so it gets the newest layout.
--   KEYS   the store's own record
--   ARGV   the secret's fingerprint, the layout
redis.call('HSETNX', KEYS[1], 'fingerprint', ARGV[1])
redis.call('HSETNX', KEYS[1], 'layout', ARGV[2])
return 'ok'
