-- Keeps a partition's share of a tenant's usage, in the script that changes it.
local usage = {}

-- `what` is 'bytes', 'spilled' (which is a part of those), 'settings' (which are further bytes),
-- 'queues', 'topics', 'rooms' or 'locks'.
function usage.add(key, what, amount)
  if amount ~= 0 and redis.call('HINCRBY', key, what, amount) == 0 then
    redis.call('HDEL', key, what)
  end
end

-- Counts a queue, topic or room itself, by the length of its settings; with none, it no longer counts. The
-- hash `meta` remembers how much that was.
function usage.count_settings(key, meta, length)
  local KEYS_AND_ENTRIES = 1500
  local bytes = length and KEYS_AND_ENTRIES + length + math.floor(length / 4) or 0
  usage.add(key, 'settings', bytes - (redis.call('HGET', meta, 'settings_bytes') or 0))
  if length then
    redis.call('HSET', meta, 'settings_bytes', bytes)
  else
    redis.call('HDEL', meta, 'settings_bytes')
  end
end

return usage
