#!lua flags=allow-oom
-- Says whether a queue knows an object. It is not declared read-only, so that its reply is confirmed
-- as a write's is: a former primary's word that an object is unknown must not be believed.
--   ARGV   the object's id
--   Reply  1 or 0
return redis.call('HEXISTS', require('queues.keys').objects, ARGV[1])
