-- Stores the chunks of a send; see send.lua.
local append = require 'queues.append'
local incoming = require 'queues.incoming'
local queue = require 'queues.queue'

local intake = {}

function intake.own_refusal(footprint)
  local limit = queue.rules.max_bytes
  return limit and tonumber(footprint) > 0 and queue.stored_bytes + footprint > limit and 1
end

-- `handle`, if it is given, is lib/handling.lua, and a `gate` such as outbox/lua/lib/gate.lua may refuse
-- the messages, and notes that they came. Returns the script's reply.
function intake.store(handle, gate)
  local refusal = incoming.is_outdated() and 0 or (gate and gate.refusal or intake.own_refusal)(ARGV[4])
  if refusal then
    return incoming.refuse(refusal)
  end

  local answers, manifests, listed_before = '', incoming.manifests, queue.counts.listed
  incoming.store()
  if handle then
    answers, manifests = handle(ARGV[3], manifests)
  end
  append(manifests)
  if gate then
    gate.note(ARGV[4], answers)
  end
  queue.wakes = queue.wakes + queue.counts.listed - listed_before
  queue.save()
  return answers
end

return intake
