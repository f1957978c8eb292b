#!lua flags=allow-oom
-- On a target: asks whether it can take a batch. It is not declared read-only, so that its reply is
-- confirmed as a write's is.
--   Reply  its pass; nil if there is no queue
local pass = require 'outbox.pass'
local queue = require 'queues.queue'

return queue.exists and pass() or nil
