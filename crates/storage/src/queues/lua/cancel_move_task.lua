#!lua flags=allow-oom
-- Stops a running move task. Messages that are already on their way still arrive.
--   ARGV   the task's id
--   Reply  how many it has moved, or -1 if it is not running; nil if there is no queue
local clock = require 'clock'
local queue = require 'queues.queue'
local tasks = require 'queues.tasks'

if not queue.exists then
  return nil
end
local task = tasks.active()
if not task or task.id ~= ARGV[1] or task.status ~= 'RUNNING' then
  return -1
end
task.status = 'CANCELLING'
tasks.save()
queue.needs_tending(clock.now)
queue.save()
return task.moved
