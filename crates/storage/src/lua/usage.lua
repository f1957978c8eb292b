-- Keeps a partition's share of a tenant's usage, in the script that changes it.
local usage = {
  -- What the store needs for one note in memos.lua.
  MEMO_BYTES = 250,
}

-- `what` is 'bytes', 'spilled' (which is a part of those), 'queues', 'rooms' or 'locks'.
function usage.add(key, what, amount)
  if amount ~= 0 and redis.call('HINCRBY', key, what, amount) == 0 then
    redis.call('HDEL', key, what)
  end
end

return usage
