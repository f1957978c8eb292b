#!lua
-- As send.lua, for a subscription's messages, which it takes once. It is given an `Arrival` in place of
-- what they may count as, and may reply with the gate's refusal.
return require('queues.intake').store(ARGV[3] ~= '' and require 'queues.handling', require 'outbox.gate')
