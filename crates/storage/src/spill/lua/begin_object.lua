#!lua flags=allow-oom
-- Records that an object is about to be written. Unless something comes to refer to it, it is
-- removed when its time is up. It runs on a full store, since the object is to free memory.
--   ARGV   its id, its size, how long the writing may take; the server's id if it is spilling, or ''
--   Reply  1; nil if nothing is left of the queue
local clock = require 'clock'
local keys = require 'queues.keys'
local objects = require 'spill.objects'
local queue = require 'queues.queue'

if not queue.counts then
  return nil
end

-- Servers may race, so this claim on the queue only saves work.
local CLAIM = 2000
local id, size, patience, spiller = unpack(ARGV)

objects.touch({
  id = id,
  size = tonumber(size),
  serial = queue.next_serial(),
  paged = 0,
  mapped = 0,
  kept = 0,
  live_era = queue.counts.live_era,
  writable_until = clock.now + patience,
  is_condemned = 0,
})
redis.call('INCRBY', keys.spill_total, size)
if spiller ~= '' then
  redis.call('HSET', keys.meta, 'spiller', spiller, 'spiller_until', clock.now + CLAIM)
end
queue.save()
return 1
