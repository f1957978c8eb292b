-- Takes a step of a pass over a hash, and returns the fields that it found. A pass is begun by setting
-- its cursor, a field of `meta`, to 0.
local keys = require 'queues.keys'
local queue = require 'queues.queue'

return function(cursor_name, hash)
  local cursor, fields = redis.call('HGET', keys.meta, cursor_name), {}
  if cursor then
    local next_cursor, found = unpack(redis.call('HSCAN', hash, cursor, 'COUNT', queue.STEP))
    for i = 1, #found, 2 do
      fields[#fields + 1] = found[i]
    end
    if next_cursor == '0' then
      redis.call('HDEL', keys.meta, cursor_name)
    else
      redis.call('HSET', keys.meta, cursor_name, next_cursor)
      queue.behind = true
    end
  end
  return fields
end
