#!lua flags=allow-oom
-- Replaces a subscription's settings, if nobody else has since they were read.
--   ARGV   the subscriber, the id, settings, new revision, the revision that was read
--   Reply  1 if they were replaced, else 0; nil if there is no such subscription
local cursors = require 'topics.cursors'
local topic_keys = require 'topics.keys'

local tenant, id, settings, revision, expected = unpack(ARGV)

local cursor = cursors.find_for(tenant, id)
if not cursor or cursor.tenant ~= tenant then
  return nil
elseif cursor.revision ~= expected then
  return 0
end
-- The next try reads the messages again, since the new filter may pass over the one that was in the way.
cursor.revision, cursor.needs = revision, nil
redis.call('HSET', topic_keys.subscriptions, id, revision .. settings)
cursors.write(cursor)
return 1
