#!lua
-- Stores published messages. See lib/intake.lua.
--   KEYS   only up to `ready`, unless there are deduplications
return require('topics.intake')()
