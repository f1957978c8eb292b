#!lua flags=allow-oom
-- On a target: asks whether it can take a batch. It is not declared read-only, so that its reply is
-- confirmed as a write's is.
--   Reply  its pass, or '' if it is at its own limit; nil if there is no queue
local pass = require 'outbox.pass'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end
return queue.stored_bytes < (queue.rules.max_bytes or math.huge) and pass() or ''
