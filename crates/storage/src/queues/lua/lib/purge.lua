-- Removes all of a queue's live messages, or all of its dead letters; never what is in its outbox.
-- UNLINK frees them on another thread, so the cost here does not depend on how many there are.
-- chunks/lua/lib/kept.lua says what happens to the chunks that both kinds may share.
local clock = require 'clock'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

local counts = queue.counts

local purge = {}

local function free_kept_chunks()
  queue.count_indexes = require 'queues.index_bytes'
  if counts.kept == 0 then
    return
  elseif counts.leaving > 0
    or redis.call('EXISTS', keys.dead, keys.ready, keys.runs, keys.envelopes, keys.objects) > 0 then
    redis.call('HSET', keys.meta, 'sweep_cursor', 0)
    queue.needs_tending(clock.now)
  else
    redis.call('UNLINK', keys.kept_chunks, keys.kept_maps, keys.spillable)
    counts.kept = 0
  end
end

-- Each returns how many it removed.
function purge.live()
  local count = counts.listed + counts.in_runs + redis.call('HLEN', keys.envelopes)
  counts.first_entry = require('spill.pages').start_of_ready() + redis.call('LLEN', keys.ready)
  redis.call('UNLINK', keys.chunks, keys.maps, keys.ready, keys.runs, keys.run_ends, keys.envelopes, keys.returned,
    keys.delayed, keys.in_flight, keys.grouped, keys.lines, keys.ring, keys.busy, keys.foreign_dead, keys.memos,
    keys.memo_expiry, keys.front, keys.pages, keys.spillable)
  counts.listed, counts.in_runs, counts.live_bytes, counts.live_era = 0, 0, 0, counts.live_era + 1
  counts.live_spilled, counts.memo_bytes, counts.pages = 0, 0, 0
  if redis.call('EXISTS', keys.objects) == 1 then
    redis.call('HSET', keys.meta, 'objects_cursor', 0)
    queue.needs_tending(clock.now)
  end
  free_kept_chunks()
  if counts.kept == 0 then
    redis.call('UNLINK', keys.sparse)
  end
  return count
end

function purge.dead()
  local count = redis.call('ZCARD', keys.dead)
  redis.call('UNLINK', keys.dead, keys.dead_envelopes, keys.forwarding)
  counts.dead_bytes, counts.dead_spilled, counts.dead_era = 0, 0, counts.dead_era + 1
  free_kept_chunks()
  return count
end

-- Removes what a deleted queue had left for the sake of its outbox and its spill objects, once it has
-- no lanes and no objects.
function purge.remains(address)
  require('usage').add(keys.usage, 'bytes', counts and -counts.index_bytes or 0)
  redis.call('ZREM', keys.memory_ranking, address)
  redis.call('UNLINK', keys.meta, keys.kept_chunks, keys.kept_maps, keys.sparse, keys.spillable)
  redis.call('ZREM', keys.due, address)
end

return purge
