#!lua flags=allow-oom
-- Names some things that a deleted tenant still has in a partition. It is not declared read-only, so
-- that its reply is confirmed as a write's is: one that finds none vouches for their removal.
--   KEYS   one of the tenant's catalogs
--   ARGV   how many
--   Reply  their names
return redis.call('HRANDFIELD', KEYS[1], ARGV[1])
