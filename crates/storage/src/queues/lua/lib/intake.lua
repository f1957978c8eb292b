-- Stores the chunks of a send; see send.lua.
local append = require 'queues.append'
local incoming = require 'queues.incoming'
local queue = require 'queues.queue'

local function own_refusal(footprint)
  return queue.rules.max_bytes and footprint ~= '0' and queue.stored_bytes + footprint > queue.rules.max_bytes and 1
end

-- `handle`, if it is given, is lib/handling.lua, and `gate` is outbox/lua/lib/gate.lua. Returns the
-- script's reply.
return function(handle, gate)
  local refusal = incoming.is_outdated() and 0 or (gate and gate.refusal or own_refusal)(ARGV[4])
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
    gate.note(ARGV[4])
  end
  queue.wakes = queue.wakes + queue.counts.listed - listed_before
  queue.save()
  return answers
end
