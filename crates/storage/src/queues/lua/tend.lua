#!lua flags=allow-oom
-- The reaper's visit: one bounded step of all that is due, then the time of the next visit.
--   ARGV   the queue's address
--   Reply  the targets of the lanes that need a mover now; the chunks to compact; the spill objects
--          to remove, and to rewrite; 1 if it is time to page in
local clock = require 'clock'
local compaction = require 'chunks.compaction'
local completed = require 'queues.completed'
local groups = require 'queues.groups'
local kept = require 'chunks.kept'
local keys = require 'queues.keys'
local lanes = require 'outbox.lanes'
local memos = require 'queues.memos'
local objects = require 'spill.objects'
local outbox = require 'outbox.outbox'
local pages = require 'spill.pages'
local places = require 'queues.places'
local purge = require 'queues.purge'
local queue = require 'queues.queue'
local run_task = require 'queues.task_runner'
local scan = require 'queues.scan'
local upkeep = require 'queues.upkeep'

if not queue.exists and redis.call('EXISTS', keys.lanes, keys.objects) == 0 then
  purge.remains(ARGV[1])
  return { {}, {}, {}, {}, 0 }
end

queue.due_at = math.huge
-- After `maxInFlightPerGroup` changes, each group with messages in flight needs a new verdict.
for _, group in ipairs(scan('busy_cursor', keys.busy)) do
  places.touch(group)
end
upkeep.run()
memos.sweep()
completed.sweep()
run_task()
outbox.review_dead_letters()
groups.review()
kept.sweep()
objects.sweep()

local work = { lanes.claim_due(), compaction.claim(), objects.claim_due() }
queue.needs_tending(math.max(clock.now, upkeep.next_at()))
queue.save()
work[#work + 1] = queue.counts.pages > 0 and pages.are_wanted() and 1 or 0
return work
