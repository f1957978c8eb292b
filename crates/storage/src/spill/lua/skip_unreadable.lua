#!lua flags=allow-oom
-- Gives up on whatever turns out to be unreadable of all that the queue has spilled so far.
--   Reply  1; nil if nothing is left of the queue
local keys = require 'queues.keys'
local queue = require 'queues.queue'

-- A queue that was deleted may still have an outbox to empty.
if not queue.counts then
  return nil
end
redis.call('HSET', keys.meta, 'skip_up_to', queue.counts.serial)
return 1
