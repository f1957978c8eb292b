#!lua
-- Serves callers who seek the lock; lib/attempts.lua has the contract.
local serve = require 'locks.attempts'

return serve({ is_store_full = false })
