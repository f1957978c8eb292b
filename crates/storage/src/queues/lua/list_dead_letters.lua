#!lua flags=allow-oom
-- Names dead letters that a redrive could send back, with no bodies. It is not declared read-only, so
-- that its reply is confirmed as a write's is: one that finds none vouches for an earlier redrive.
--   ARGV   'own' or 'foreign', the serial to start after, the last serial to include or '' for now;
--          or 'named', then ids
--   Reply  the last serial to include; the serial to go on from; each letter's id and source ('' for
--          the queue's own); how many live messages have no source; nil if there is no queue
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local which, up_to, last = ARGV[1], 0, false
local ids
if which == 'named' then
  ids = { unpack(ARGV, 2) }
else
  local index = which == 'own' and keys.dead or keys.foreign_dead
  up_to = tonumber(ARGV[3]) or queue.counts.serial
  ids = redis.call('ZRANGEBYSCORE', index, '(' .. ARGV[2], up_to, 'LIMIT', 0, queue.STEP)
  last = #ids > 0 and tonumber(redis.call('ZSCORE', index, ids[#ids]))
end

local _, parked = envelope.load(keys.dead_envelopes, ids)
local _, live = envelope.load(keys.envelopes, ids)
local letters = {}
for _, id in ipairs(ids) do
  local source = (live[id] or parked[id] or { source = '' }).source
  if source ~= '' or parked[id] then
    letters[#letters + 1] = id
    letters[#letters + 1] = source
  end
end
local all_live = queue.counts.listed + queue.counts.in_runs + redis.call('HLEN', keys.envelopes)
return { up_to, last, letters, all_live - redis.call('ZCARD', keys.foreign_dead) }
