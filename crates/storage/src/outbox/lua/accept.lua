#!lua flags=allow-oom
-- On a target: takes in a batch, once. It runs on a full store too, because settling the batch
-- frees as much as this adds.
--   ARGV   the pass that the mover got before it was given the batch; the source's name; the lane's
--          id; the batch's number; its reason; the envelopes, packed, with their addresses here; the
--          manifests, packed; the id and bytes of each chunk
--   Reply  1 if the batch is here or has been, 0 if the mover must start again; nil if there is no queue
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local groups = require 'queues.groups'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local outbox = require 'outbox.outbox'
local pass = require 'outbox.pass'
local places = require 'queues.places'
local queue = require 'queues.queue'
local records = require 'chunks.records'
local unpack_all = require 'unpack_all'

local movers_pass, source, lane_id, number, reason, envelopes, manifests = unpack(ARGV, 1, 7)

if not queue.exists then
  return nil
end
local last = tonumber(redis.call('HGET', keys.arrivals, lane_id))
if last and tonumber(number) <= last then
  return 1
elseif not last and movers_pass ~= pass() then
  -- Another mover may have brought this batch, and then had the lane forgotten.
  return 0
end

local function adopt(message)
  if reason == outbox.DEAD then
    message.source, message.inherited, message.lease = source, message.receives, envelope.NO_LEASE
    message.sequence = queue.next_serial()
    message.due_at = queue.rules.fifo and clock.now or message.due_at
  else
    dead.reset_deliveries(message)
  end
  if reason == outbox.MOVED then
    message.id, message.sent_at = message.address, clock.now
  end
end

redis.call('HSET', keys.chunks, unpack(ARGV, 8))
for _, manifest in ipairs(unpack_all(manifest_layout, manifests)) do
  records.admit(manifest)
end

local messages = unpack_all(envelope, envelopes)
for _, message in ipairs(messages) do
  adopt(message)
end
places.take_in(outbox.drop_copies(messages))
redis.call('HSET', keys.arrivals, lane_id, number)
groups.review_and_save()
return 1
