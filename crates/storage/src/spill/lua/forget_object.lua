#!lua flags=allow-oom
-- Drops the record of a condemned object, which has been removed.
--   ARGV   its id
--   Reply  1; nil if nothing is left of the queue
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.spill_object'
local queue = require 'queues.queue'

if not queue.counts then
  return nil
end

local packed = redis.call('HGET', keys.objects, ARGV[1])
if packed then
  redis.call('HDEL', keys.objects, ARGV[1])
  redis.call('ZREM', keys.object_times, ARGV[1])
  if redis.call('DECRBY', keys.spill_total, layout.unpack(packed).size) == 0 then
    redis.call('DEL', keys.spill_total)
  end
  if not queue.exists and redis.call('EXISTS', keys.objects) == 0 then
    queue.needs_tending(clock.now)
  end
  queue.save()
end
return 1
