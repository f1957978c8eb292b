#!lua flags=allow-oom
-- Removes one message, wherever it is.
--   ARGV   id
--   Reply  1 if it was here, else 0; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local places = require 'queues.places'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
end

local id = ARGV[1]
local live, parked = envelope.load(keys.envelopes, { id })[1], dead.find(id)
if live then
  places.move({ live }, envelope.GONE)
elseif redis.call('HEXISTS', keys.records, id) == 1 then
  queue.account('live_bytes', redis.call('HSTRLEN', keys.records, id), -1)
  redis.call('HDEL', keys.records, id)
  -- Finding its ticket would mean scanning the list, so that is left for whoever reaches it.
  queue.orphans = queue.orphans + 1
  queue.needs_tending(clock.now)
elseif parked then
  dead.remove({ parked })
else
  return 0
end
groups.review_and_save()
return 1
