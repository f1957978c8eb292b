#!lua flags=allow-oom
-- As acquire.lua, but only for callers who already hold the lock or wait for it.
local serve = require 'locks.attempts'

return serve({ is_store_full = true })
