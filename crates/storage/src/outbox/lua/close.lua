#!lua flags=allow-oom
-- On a source: closes a lane that its target has forgotten, unless it has been used since.
--   ARGV   the target, the lane's id, and the number of its last batch
--   Reply  1
local lanes = require 'outbox.lanes'
local queue = require 'queues.queue'

local lane = lanes.find(ARGV[1])
if lane and lane.idle and lane.id == ARGV[2] and lane.next == ARGV[3] + 1 then
  lanes.close(lane)
  queue.save()
end
return 1
