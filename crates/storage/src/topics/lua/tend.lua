#!lua flags=allow-oom
-- The reaper's visit to a log: one bounded step of all that is due, then the time of the next visit.
--   ARGV   the log's address
--   Reply  1 if some subscription needs a mover; the spill objects to remove; how many messages expired
--          before every subscription had had them; the topic's name
local clock = require 'clock'
local cursors = require 'topics.cursors'
local keys = require 'queues.keys'
local log = require 'topics.log'
local objects = require 'spill.objects'
local queue = require 'queues.queue'
local sorted = require 'sorted'

-- In case no mover comes of this visit.
local RETRY = 1000

if not queue.exists and redis.call('EXISTS', keys.lanes, keys.objects, keys.ready) == 0 then
  require('queues.purge').remains(ARGV[1])
  return { 0, {}, 0, '' }
end

local function expire()
  local last = cursors.last()
  if not last or log.expires_at() > clock.now then
    return 0
  end
  log.drop(math.huge, clock.now - queue.rules.retention)
  return math.max(0, log.dropped() - last.passed)
end

queue.due_at = math.huge
cursors.trim_log()
local expired = expire()
queue.counts.expired = queue.counts.expired + expired
require('queues.memos').sweep()

local needs_mover = #cursors.due(1) > 0
queue.needs_tending(needs_mover and clock.now + RETRY or sorted.first_score(keys.lane_times))
queue.needs_tending(math.max(clock.now, log.expires_at()))
queue.behind = queue.behind or (not queue.exists and redis.call('EXISTS', keys.lanes, keys.objects) == 0)
local unwanted = objects.claim_due()
queue.save()
return { needs_mover and 1 or 0, unwanted, expired, queue.rules.name }
