#!lua flags=allow-oom
-- Reads the records of a queue's next messages. It is not declared read-only, so that its reply is
-- confirmed as a write's is.
--   Reply  the cursor; 1 if the messages have tickets; their ids; their records; and if a batch was
--          on its way, its target, this queue's generation and its id; nil if the queue is converted
local format_1 = require 'migrations.format_1'
local keys = require 'queues.keys'

local cursor, generation = unpack(redis.call('HMGET', keys.meta, 'migration', 'generation'))
if not cursor then
  return nil
end
local step, move = format_1.step_at(cursor), format_1.move()
return {
  cursor,
  step and not step.stage.index and 1 or 0,
  step and step.ids or {},
  step and redis.call('HMGET', step.stage.records, unpack(step.ids)) or {},
  move and { move.target, generation, move.id } or false,
}
