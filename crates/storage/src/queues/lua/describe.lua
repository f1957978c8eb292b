#!lua flags=allow-oom
-- Reads a queue's settings and counts, as of now.
--   Reply  revision, settings, created at, modified at, ready, delayed, in flight, dead, the oldest
--          ready message's age in milliseconds, the counts, the outbox's lanes; nil if there
--          is no queue
local clock = require 'clock'
local counts_layout = require 'layouts.counts'
local keys = require 'queues.keys'
local lanes = require 'outbox.lanes'
local places = require 'queues.places'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  return nil
end
upkeep.run()
queue.save()

local now, counts = clock.now, queue.counts

-- Counting the members of every run would have no bound, so each is taken to be of average size.
local function estimate_lapsed_members()
  local lapsed = redis.call('ZCOUNT', keys.run_ends, '-inf', now)
  return lapsed > 0 and math.floor(counts.in_runs * lapsed / redis.call('ZCARD', keys.run_ends)) or 0
end

-- Whatever one step of upkeep did not reach is ready all the same.
local overdue = redis.call('ZCOUNT', keys.delayed, '-inf', now - places.delay_offset)
local lapsed = redis.call('ZCOUNT', keys.in_flight, '-inf', now) + estimate_lapsed_members()
local oldest_paged = ready.awaits_a_page() and require('spill.pages').at(0).due_at or math.huge
local meta = redis.call('HMGET', keys.meta, 'settings', 'created_at', 'modified_at')
return {
  queue.revision,
  meta[1],
  meta[2],
  meta[3],
  ready.count() + overdue + lapsed,
  redis.call('ZCARD', keys.delayed) - overdue,
  redis.call('ZCARD', keys.in_flight) + counts.in_runs - lapsed,
  redis.call('ZCARD', keys.dead) + counts.leaving,
  math.max(0, now - math.min(ready.oldest_due_at(), oldest_paged)),
  counts_layout.pack(counts),
  lanes.describe(),
}
