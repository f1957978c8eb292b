#!lua flags=allow-oom
-- Removes all of a queue's live messages, or all of its dead letters. UNLINK frees them on
-- another thread, so the cost here does not depend on how many there are.
--   ARGV   'live' or 'dead'
--   Reply  how many were removed; nil if there is no queue
local keys = require 'queues.keys'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

if ARGV[1] == 'dead' then
  local count = redis.call('ZCARD', keys.dead)
  redis.call('UNLINK', keys.dead, keys.dead_records, keys.dead_envelopes, keys.outbox)
  queue.account_for_none('dead_bytes')
  queue.save()
  return count
end

local count = redis.call('HLEN', keys.records)
redis.call('UNLINK', keys.records, keys.envelopes, keys.ready, keys.returned, keys.delayed, keys.in_flight,
  keys.grouped, keys.lines, keys.ring, keys.busy, keys.foreign_dead, keys.memos, keys.memo_expiry)
queue.orphans = 0
queue.account_for_none('live_bytes')
queue.save()
return count
