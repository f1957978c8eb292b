#!lua flags=allow-oom
-- Replaces the messages that read.lua gave, unless another server has. It frees about as much as it
-- adds, so it runs on a full store.
--   ARGV   the cursor that was read; 1 if the batch that was on its way has arrived; the addresses
--          of the records that have envelopes, packed; the manifests, packed; the id and bytes of
--          each chunk
--   Reply  how many messages it converted
local append = require 'queues.append'
local clock = require 'clock'
local dead = require 'queues.dead'
local envelope = require 'queues.envelope'
local format_1 = require 'migrations.format_1'
local keys = require 'queues.keys'
local manifest_layout = require 'layouts.manifest'
local marks = require 'chunks.marks'
local outbox = require 'outbox.outbox'
local queue = require 'queues.queue'
local records = require 'chunks.records'
local tasks = require 'queues.tasks'
local unpack_all = require 'unpack_all'

local cursor, has_arrived, addresses, packed_manifests = ARGV[1], ARGV[2] == '1', ARGV[3], ARGV[4]
local old = format_1.keys

if redis.call('HGET', keys.meta, 'migration') ~= cursor then
  return 0
end
local step = format_1.step_at(cursor)
if not step then
  redis.call('HDEL', keys.meta, 'migration', 'move')
  queue.needs_tending(clock.now)
  queue.save()
  return 0
end

local manifests = unpack_all(manifest_layout, packed_manifests)

-- Each conversion returns how many of the messages are still in the stage's index.
local convert = {}

-- A ticket becomes a chunk of one, whose address is the message's id. A cancelled one has no record.
function convert.tickets()
  local listed = {}
  for _, ticket in ipairs(step.messages) do
    local manifest = manifests[#listed + 1]
    if manifest and manifest.chunk == string.sub(ticket.id, 1, -2) then
      manifest.sent_at, manifest.due_at, listed[#listed + 1] = ticket.sent_at, ticket.due_at, manifest
      marks.admit(manifest, marks.LISTED)
    end
  end
  append(listed)
  redis.call('LTRIM', old.ready, #step.messages, -1)
  return 0
end

function convert.live()
  local fields = {}
  for i, message in ipairs(step.messages) do
    fields[2 * i - 1], fields[2 * i] = message.id, envelope.pack(message)
  end
  redis.call('HSET', keys.envelopes, unpack(fields))
  return #step.messages
end

function convert.parked()
  -- The capitals are the places of format 1: dead, redriven, and taken by a move task.
  local move, by_fate = format_1.move(), { D = {}, R = {}, M = {}, for_target = {}, arrived = {} }
  for _, message in ipairs(step.messages) do
    local fate = message.place
    if fate == 'T' then
      fate = has_arrived and 'arrived' or move.reason
    end
    if fate == 'D' and redis.call('ZSCORE', old.outbox, message.id) then
      fate = 'for_target'
    end
    message.place = envelope.NOWHERE
    table.insert(by_fate[fate], message)
  end

  local task, ranks = tasks.active(), dead.ranks_of(step.messages)
  records.mark(by_fate.D, marks.DEAD)
  dead.index(by_fate.D, ranks, false)
  records.mark(by_fate.for_target, marks.DEAD)
  dead.index(by_fate.for_target, ranks, true)
  records.mark(by_fate.R, marks.LEAVING)
  outbox.add(by_fate.R, { reason = outbox.REDRIVEN }, clock.now)
  records.mark(by_fate.M, marks.LEAVING)
  outbox.add(by_fate.M, { reason = outbox.MOVED, task = task and task.id }, clock.now)
  records.mark(by_fate.arrived, marks.GONE)
  for _, have_left in ipairs({ by_fate.R, by_fate.M, by_fate.arrived }) do
    dead.unindex(have_left)
  end
  if task then
    task.leaving = task.leaving + #by_fate.M
    task.moved = task.moved + (move and move.reason == 'M' and #by_fate.arrived or 0)
    tasks.save()
  end
  return #by_fate.D + #by_fate.for_target
end

local stage = step.stage
if ARGV[5] then
  redis.call('HSET', keys.chunks, unpack(ARGV, 5))
end
for _, manifest in ipairs(stage.index and manifests or {}) do
  records.admit(manifest)
end
for i, message in ipairs(step.messages) do
  message.address = string.sub(addresses, 16 * i - 15, 16 * i)
end

redis.call('HSET', keys.meta, 'migration', step.cursor_after(convert[stage.kind]()))
queue.save()
redis.call('HDEL', stage.records, unpack(step.ids))
if stage.envelopes then
  redis.call('HDEL', stage.envelopes, unpack(step.ids))
end
return #step.messages
