#!lua flags=allow-oom
-- Reads the store's own record. It is not declared read-only, so that its reply is confirmed as a
-- write's is: a former primary that restarts empty must not pass for the store.
--   KEYS   the store's own record
--   Reply  the layout, whether a migration to it is under way, and the secret's fingerprint
return redis.call('HMGET', KEYS[1], 'layout', 'migrating', 'fingerprint')
