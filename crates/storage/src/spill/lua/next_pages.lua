#!lua flags=allow-oom
-- Names the pages to read ahead, if the front is running low.
--   Reply  their entries, each packed; how many messages are in flight, dead, or have envelopes
--          for another reason; nil if there is no queue
local clock = require 'clock'
local keys = require 'queues.keys'
local pages = require 'spill.pages'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

-- A queue that needed a page this recently is draining quickly, and gets several at once.
local RECENTLY, SEVERAL = 1000, 4

pages.drop_spent()
queue.save()
if queue.counts.pages == 0 or not pages.is_front_low() then
  return { {}, 0 }
end
local is_quick = tonumber(redis.call('HGET', keys.meta, 'paged_in_at') or 0) + RECENTLY > clock.now
local held = queue.counts.in_runs + redis.call('HLEN', keys.envelopes) + redis.call('HLEN', keys.dead_envelopes)
return { redis.call('LRANGE', keys.pages, 0, is_quick and SEVERAL - 1 or 0), held }
