-- A queue's last move tasks, newest first. Only the newest can be active.
-- `MoveTask` in the domain crate reads the same JSON.
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

local KEPT = 10

local tasks = { all = cjson.decode(redis.call('HGET', keys.meta, 'tasks') or '[]') }

function tasks.active()
  local newest = tasks.all[1]
  return newest and (newest.status == 'RUNNING' or newest.status == 'CANCELLING') and newest or nil
end

function tasks.save()
  redis.call('HSET', keys.meta, 'tasks', cjson.encode(tasks.all))
end

-- Notes what became of messages that a task put in the outbox.
function tasks.settle(id, count, have_arrived)
  local task = tasks.active()
  if task and task.id == id then
    task.leaving = task.leaving - count
    if have_arrived then
      task.moved = task.moved + count
    else
      task.failure = 'AWS.SimpleQueueService.NonExistentQueue'
    end
    tasks.save()
    queue.needs_tending(clock.now)
  end
end

function tasks.add(task)
  table.insert(tasks.all, 1, task)
  tasks.all[KEPT + 1] = nil
  tasks.save()
  local length = redis.call('HSTRLEN', keys.meta, 'settings') + redis.call('HSTRLEN', keys.meta, 'tasks')
  require('usage').count_settings(keys.usage, keys.meta, length)
  queue.needs_tending(clock.now)
end

return tasks
