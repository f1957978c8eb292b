#!lua flags=allow-oom
-- On a target: asks whether it can take one part of a lane. It is not declared read-only, so that its
-- reply is confirmed as a write's is.
--   ARGV   what that counts as
--   Reply  its pass, or '' if its own limit leaves no room; nil if there is no queue
local gate = require 'outbox.gate'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end
return gate.has_room(tonumber(ARGV[1]), true) and gate.pass() or ''
