#!lua flags=allow-oom
-- Starts moving the messages that are ready now, unless a task is active.
--   ARGV   the task's id, its destination or '', its rate or '', the only queues that it may send
--          messages back to, as a JSON set, or ''
--   Reply  1 if it started, else 0; nil if there is no queue
local clock = require 'clock'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local tasks = require 'queues.tasks'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  return nil
elseif tasks.active() then
  return 0
end
upkeep.run()
tasks.add({
  id = ARGV[1],
  status = 'RUNNING',
  destination = ARGV[2] ~= '' and ARGV[2] or nil,
  rate = tonumber(ARGV[3]),
  sources = ARGV[4] ~= '' and cjson.decode(ARGV[4]) or nil,
  started_at = clock.now,
  next_at = clock.now,
  to_move = ready.count(),
  moved = 0,
  leaving = 0,
})
queue.save()
return 1
