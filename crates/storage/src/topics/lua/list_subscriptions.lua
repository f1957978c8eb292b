#!lua flags=allow-oom
-- Names a topic's subscriptions. It is not declared read-only, so that its reply is confirmed as a write's
-- is: it decides which to end when an invitation is withdrawn.
--   Reply  their ids; nil if there is no topic
local queue = require 'queues.queue'
local topic_keys = require 'topics.keys'

return queue.exists and redis.call('HVALS', topic_keys.endpoints) or nil
