#!lua flags=allow-oom
-- Ends subscriptions, for their subscriber or for the topic's owner. What they have not had is no longer
-- kept for them.
--   ARGV   the tenant that asks, or '' to end those of tenants that are not invited; then ids
--   Reply  how many it ended; nil if nothing is left of the topic
local clock = require 'clock'
local cursors = require 'topics.cursors'
local queue = require 'queues.queue'

if not queue.counts then
  return nil
end

local function find(id)
  if ARGV[1] ~= '' then
    return cursors.find_for(ARGV[1], id)
  end
  local cursor = cursors.find(id)
  return cursor and not cursors.is_invited(cursor.tenant) and cursor
end

local ended = 0
for i = 2, #ARGV do
  local cursor = find(ARGV[i])
  if cursor then
    cursors.finish(cursor)
    cursors.save(cursor, clock.now)
    ended = ended + 1
  end
end
cursors.trim_log()
queue.save()
return ended
