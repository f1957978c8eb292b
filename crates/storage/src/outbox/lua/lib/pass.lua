-- A target's *pass* changes whenever it forgets a lane, and differs between queues of one name.
local queue = require 'queues.queue'

return function()
  return queue.generation .. string.format('%d', queue.counts.forgotten)
end
