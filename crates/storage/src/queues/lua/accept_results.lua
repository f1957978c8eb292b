#!lua flags=allow-oom
-- As accept_published.lua, for a batch of results from a queue's outbox. It runs on a full store too,
-- because settling the batch frees as much as this adds.
return require('queues.intake').store(ARGV[3] ~= '' and require 'queues.handling', require 'outbox.gate')
