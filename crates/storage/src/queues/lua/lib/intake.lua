-- How a send's records get into the store. Large ones never pass through Lua: they are written
-- just ahead of the script, in one transaction with it. So that both ways are alike, a send always
-- begins with its records in place, and removes those that it does not accept.
local keys = require 'queues.keys'

local intake = {}

-- The arguments from `first` on are the id and record of each message, if they are not yet stored.
function intake.store(first)
  if ARGV[first] then
    redis.call('HSET', keys.records, unpack(ARGV, first))
  end
end

function intake.refuse(id)
  redis.call('HDEL', keys.records, id)
end

return intake
