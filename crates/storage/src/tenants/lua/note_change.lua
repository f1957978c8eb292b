-- Gives the tenants and keys a new *edition*, so that servers read again what they remember of any.
-- The time keeps a count that a failover has set back from repeating itself.
local clock = require 'clock'
local keys = require 'tenants.keys'

return function()
  local count = redis.call('HINCRBY', keys.store, 'changes', 1)
  redis.call('HSET', keys.store, 'edition', string.format('%d %d', count, clock.now))
end
