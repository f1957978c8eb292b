#!lua
-- Stores chunks of messages.
--   ARGV   the revision that the messages were checked against; the manifests, packed; a `Handling`
--          for each message that needs one, packed; what they may count as; the id and bytes of each
--          chunk not yet stored
--   Reply  an `Answer` for each handling, packed; 0 if the settings have changed; 1 if the queue has no room
--          for them; nil if there is no queue
return require('queues.intake').store(require 'queues.handling')
