#!lua flags=allow-oom
-- The reaper's visit: one bounded step of all that is due, then the time of the next visit.
--   ARGV   the queue's address
--   Reply  the targets of the lanes that need a mover now, and the chunks to compact
local clock = require 'clock'
local compaction = require 'chunks.compaction'
local groups = require 'queues.groups'
local kept = require 'chunks.kept'
local keys = require 'queues.keys'
local lanes = require 'outbox.lanes'
local memos = require 'queues.memos'
local outbox = require 'outbox.outbox'
local places = require 'queues.places'
local purge = require 'queues.purge'
local queue = require 'queues.queue'
local run_task = require 'queues.task_runner'
local scan = require 'queues.scan'
local upkeep = require 'queues.upkeep'

if not queue.exists and redis.call('EXISTS', keys.lanes) == 0 then
  purge.remains(ARGV[1])
  return { {}, {} }
end

queue.due_at = math.huge
-- After `maxInFlightPerGroup` changes, each group with messages in flight needs a new verdict.
for _, group in ipairs(scan('busy_cursor', keys.busy)) do
  places.touch(group)
end
upkeep.run()
memos.sweep()
run_task()
outbox.review_dead_letters()
groups.review()
kept.sweep()

local work = { lanes.claim_due(), compaction.claim() }
queue.needs_tending(math.max(clock.now, upkeep.next_at()))
queue.save()
return work
