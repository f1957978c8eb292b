#!lua flags=allow-oom
-- Reads one message's state without receiving it.
--   ARGV   as for lib/locate.lua
--   Reply  as it says, with the envelope if it was found; then the time up to which retention has run;
--          nil if there is no queue
local bisect = require 'bisect'
local clock = require 'clock'
local entry_layout = require 'layouts.ready_entry'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local locate = require 'queues.locate'
local queue = require 'queues.queue'

if not queue.exists then
  return nil
elseif queue.due_at <= clock.now then
  require('queues.upkeep').run()
  queue.save()
end

local function time_in(id)
  return (struct.unpack('>I6', id))
end

-- Chunks' ids rise along the ready list only roughly, since each server has its own clock. If the
-- chunk's entry is not near where its id belongs, the time in the id stands in for the store's.
local function times_of(chunk)
  for _, list in ipairs({ keys.front, keys.ready }) do
    local rank = bisect(0, redis.call('LLEN', list), function(at)
      return time_in(entry_layout.unpack(redis.call('LINDEX', list, at)).chunk) >= time_in(chunk)
    end)
    for _, packed in ipairs(redis.call('LRANGE', list, math.max(0, rank - queue.STEP), rank + queue.STEP)) do
      local entry = entry_layout.unpack(packed)
      if entry.chunk == chunk then
        return entry
      end
    end
  end
  return { sent_at = time_in(chunk), due_at = time_in(chunk) }
end

local found, reply = locate.find()
if found then
  local message = found.live or found.dead or envelope.at(found.map, found.position, times_of(found.map.chunk))
  message.place = found.dead and envelope.NOWHERE or message.run and envelope.IN_FLIGHT or message.place
  reply = { locate.FOUND, envelope.pack(message) }
end
return { reply[1], reply[2] or false, queue.rules.retention and clock.now - queue.rules.retention or 0 }
