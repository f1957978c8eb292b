#!lua flags=allow-oom
-- Takes in a batch of results from a queue's outbox, once. It runs on a full store too, because settling
-- the batch frees as much as this adds. See lib/intake.lua.
return require('topics.intake')(require 'outbox.gate')
