#!lua flags=no-writes
-- Says whether a queue's bodies should be spilled, now that memory is short.
--   ARGV   the server's id
--   Reply  a verdict on its listed messages, and one on those with envelopes: 0 for none, 1 for not
--          yet, 2 for now; the number of the first entry in `ready`; 1 if pages come before that;
--          nil if nothing is left of the queue
local clock = require 'clock'
local entry_layout = require 'layouts.ready_entry'
local keys = require 'queues.keys'
local pages = require 'spill.pages'
local queue = require 'queues.queue'
local sorted = require 'sorted'

if not queue.counts then
  return nil
end

-- Consumers keep up as long as no message waits for longer than this.
local LAG = 1000
local NONE, NOT_YET, NOW = 0, 1, 2

local spiller, claimed_until = unpack(redis.call('HMGET', keys.meta, 'spiller', 'spiller_until'))
local is_claimed, is_paged = tonumber(claimed_until or 0) > clock.now, queue.counts.pages > 0

local function verdict(oldest, is_behind)
  if is_claimed and spiller ~= ARGV[1] then
    return NOT_YET
  elseif oldest == math.huge then
    return NONE
  end
  return (is_claimed or is_behind or oldest + LAG <= clock.now) and NOW or NOT_YET
end

local head = redis.call('LINDEX', keys.ready, 0)
return {
  verdict(head and entry_layout.unpack(head).due_at or math.huge, is_paged),
  verdict(sorted.first_score(keys.spillable), false),
  pages.start_of_ready(),
  is_paged and 1 or 0,
}
