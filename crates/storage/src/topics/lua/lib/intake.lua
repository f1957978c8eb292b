-- Adds chunks to a topic's log. Its cost does not depend on the subscriptions. A log's chunks are whole,
-- so if any message is a repeat, nothing is stored, and the caller tries again without those.
--   ARGV   the revision that the messages were checked against; the manifests, packed; a `Deduplication`
--          for each message that has one, packed; what the gate needs; the id and bytes of each chunk not
--          yet stored
--   Reply  'stored' and the first message's sequence number; or 'repeats', and the position and `Answer`
--          of each, which is also the reply if there are deduplications but no chunks; or the gate's
--          refusal; 0 if the settings have changed; nil if there is no topic
local append = require 'queues.append'
local clock = require 'clock'
local incoming = require 'queues.incoming'
local queue = require 'queues.queue'

-- The publisher's server starts the deliveries. The reaper does so after this long, in case it has died.
local GRACE = 1000

local function find_repeats(deduplications)
  local names, repeats = {}, {}
  for i, deduplication in ipairs(deduplications) do
    names[i] = deduplication.name
  end
  local notes = require('queues.memos').get_all(names)
  for i, name in ipairs(names) do
    if notes[name] then
      repeats[#repeats + 1], repeats[#repeats + 2] = deduplications[i].position, notes[name]
    end
  end
  return repeats
end

local function remember(deduplications, first)
  local names, notes = {}, {}
  for i, deduplication in ipairs(deduplications) do
    local answer = { id = deduplication.id, sequence = first + deduplication.position }
    names[i], notes[deduplication.name] = deduplication.name, require('layouts.answer').pack(answer)
  end
  require('queues.memos').put_all(names, notes)
end

-- `gate`, if it is given, is outbox/lua/lib/gate.lua.
return function(gate)
  local refusal = incoming.is_outdated() and 0 or gate and gate.refusal(ARGV[4])
  local deduplications = ARGV[3] ~= '' and require('unpack_all')(require 'layouts.deduplication', ARGV[3])
  if deduplications and not refusal then
    local repeats = find_repeats(deduplications)
    refusal = (#repeats > 0 or #incoming.manifests == 0) and { 'repeats', repeats }
  end
  if refusal then
    return incoming.refuse(refusal)
  end

  local first = queue.counts.sent + 1
  incoming.store()
  append(incoming.manifests)
  if deduplications then
    remember(deduplications, first)
  end
  if gate then
    gate.note(ARGV[4])
  end
  queue.needs_tending(clock.now + GRACE)
  queue.save()
  return { 'stored', first }
end
