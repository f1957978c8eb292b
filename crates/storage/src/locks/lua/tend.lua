#!lua flags=allow-oom
-- The reaper's visit: one bounded step of all that is due, then the time of the next visit.
--   ARGV   name, address
--   Reply  1
local keys = require 'locks.keys'
local lock = require 'locks.lock'
local sorted = require 'sorted'
local waiters = require 'locks.waiters'

lock.due_at = math.huge
waiters.drop_lapsed()
waiters.hand_over()
lock.memos.sweep()
lock.needs_tending(math.min(sorted.first_score(keys.holders), sorted.first_score(keys.deadlines)))
lock.save()
return 1
