#!lua flags=allow-oom
-- Deletes messages, and puts the results of each in the outbox. The callers have found room for whatever
-- that adds.
--   ARGV   a receipt for each call, packed; a `Completion` for each, packed; then, of all the calls in
--          turn: a `Departure` for each result, packed; the manifests, packed; the bytes of each chunk
--   Reply  for each call, its results' ids, or the first call's if it is a repeat, or why it is refused;
--          the ids of the chunks that were freed; nil if there is no queue
local clock = require 'clock'
local completed = require 'queues.completed'
local completion_layout = require 'layouts.completion'
local departure_layout = require 'layouts.departure'
local envelope = require 'queues.envelope'
local kept = require 'chunks.kept'
local lanes = require 'outbox.lanes'
local manifest_layout = require 'layouts.manifest'
local marks = require 'chunks.marks'
local outbox = require 'outbox.outbox'
local places = require 'queues.places'
local queue = require 'queues.queue'
local receipts = require 'queues.receipts'
local unpack_all = require 'unpack_all'

if not queue.exists then
  return nil
end

local CHUNKS_FROM = 5
local completions, departures = unpack_all(completion_layout, ARGV[2]), unpack_all(departure_layout, ARGV[3])
local manifests = unpack_all(manifest_layout, ARGV[4])

local presented, names = receipts.read(ARGV[1]), {}
for i, receipt in ipairs(presented) do
  names[i] = receipt.id .. receipt.range.lease
end
local notes, new_names, deleted, results = #names > 0 and completed.get_all(names) or {}, {}, {}, {}

-- Returns the results' ids.
local function add_results(completion)
  for i = completion.first_chunk + 1, completion.first_chunk + completion.chunks do
    kept.admit(manifests[i], ARGV[CHUNKS_FROM + i - 1], marks.LEAVING)
  end
  local ids = {}
  for i = 1, completion.results do
    local departure = departures[completion.first_result + i]
    local result = envelope.listed(departure.id, departure.size, clock.now, clock.now)
    result.address, result.target = departure.address, departure.target
    results[#results + 1], ids[i] = result, departure.id
  end
  return table.concat(ids)
end

local function complete(receipt, name, completion)
  -- As with a delete, a consumer that finishes late may still complete what is now a dead letter here.
  local message = receipt.message or require('queues.dead').find(receipt.id)
  if not (message and receipts.is_honoured(receipt, message)) then
    return receipts.STALE
  elseif completion.must_free > message.size + marks.OVERHEAD then
    return receipts.NO_ROOM
  elseif receipt.message then
    deleted[#deleted + 1] = message
  else
    require('queues.dead').remove({ message })
  end
  notes[name], new_names[#new_names + 1] = add_results(completion), name
  return notes[name]
end

local replies = {}
for i = 1, #completions do
  replies[i] = receipts.FOREIGN
end
for i, receipt in ipairs(presented) do
  local call = receipt.number + 1
  replies[call] = notes[names[i]] or complete(receipt, names[i], completions[call])
end

outbox.add(results, { reason = outbox.RESULTS }, clock.now + lanes.CLAIM)
queue.counts.results, queue.counts.deleted = queue.counts.results + #results, queue.counts.deleted + #deleted
if #new_names > 0 then
  completed.put_all(new_names, notes)
end
places.remove(deleted)
require('queues.groups').review_and_save()
return { replies, table.concat(queue.freed) }
