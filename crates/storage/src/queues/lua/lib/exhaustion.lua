-- When a message has had all its deliveries.
local rules = require('queues.queue').rules

local exhaustion = {}

-- Another queue's dead letter has no such limit, unless this queue has a target to pass it on to.
function exhaustion.is_exhausted(message)
  return rules.max_receives ~= nil
    and message.receives - message.inherited >= rules.max_receives
    and (message.source == '' or rules.target ~= nil)
end

-- Under SQS's rule, an exhausted message stays until a receive reaches it.
function exhaustion.is_dead_before_receive(message)
  return not rules.dead_letters_on_receive and exhaustion.is_exhausted(message)
end

return exhaustion
