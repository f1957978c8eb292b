#!lua
-- Stores chunks of messages.
--   ARGV   the revision that the messages were checked against; the manifests, packed; a `Handling`
--          for each message that needs one, packed; the id and bytes of each chunk not yet stored
--   Reply  an `Answer` for each handling, packed; 0 if the settings have changed; nil if there is no queue
return require('queues.intake')(require 'queues.handling')
