#!lua
-- As send.lua, for messages that need no handling. A script in a transaction is sent and hashed each
-- time, and this one is a fraction of the size.
--   KEYS   only up to `ready`
return require('queues.intake').store()
