#!lua flags=allow-oom
-- Has the next page brought in, unless enough listed messages that have not expired are ahead of it.
--   ARGV   how many are enough
--   Reply  1 if it is to be brought in
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local ready_list = require 'queues.ready_list'

local count = 0
for _, span in ipairs((ready_list.spans(math.huge))) do
  count = count + (queue.expires_at(span) > clock.now and span.count or 0)
end
if queue.counts.pages == 0 or count >= tonumber(ARGV[1]) then
  return 0
end
redis.call('HSET', keys.meta, 'low_water', 1e9, 'paged_in_at', 0)
return 1
