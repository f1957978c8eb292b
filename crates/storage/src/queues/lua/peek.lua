#!lua flags=allow-oom
-- Reads a page of messages without receiving them.
--   ARGV   state, page size, then the cursor: an id and three numbers. For ready messages those are
--          offsets into `returned`, `ready` and `grouped`; for the others, the first is a score.
--   Reply  the messages, and the next cursor's numbers if there may be more; nil if there is no queue
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  return nil
end
upkeep.run()
queue.save()

local state, limit, last_id = ARGV[1], tonumber(ARGV[2]), ARGV[3]

-- As many of the candidates as a page may hold, and how many were used up for them.
local function fill_page(candidates)
  local page, bytes = {}, 0
  for i, message in ipairs(candidates) do
    if not ready.is_orphan(message) then
      bytes = bytes + message.size
      if #page == limit or bytes > queue.BYTES_PER_SCRIPT then
        return page, i - 1
      end
      page[#page + 1] = message
    end
  end
  return page, #candidates
end

local function ready_page()
  local offsets = { tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]) }
  local count = limit + 1 + math.min(queue.orphans, queue.STEP)
  local returned = ready.oldest_in(keys.returned, count, offsets[1])
  local ungrouped = ready.merge(returned, ready.tickets(count, offsets[2]), count)
  local candidates = ready.merge(ungrouped, ready.oldest_in(keys.grouped, count, offsets[3]), count)
  local page, used = fill_page(candidates)
  for i = 1, used do
    local source = candidates[i].place == envelope.LISTED and 2 or candidates[i].group == '' and 1 or 3
    offsets[source] = offsets[source] + 1
  end
  return { envelope.with_records(keys.records, page), (used < #candidates or used == count) and offsets }
end

-- Lua's own comparison of strings follows the server's locale, and Redis's order does not.
local function sorts_after(left, right)
  for i = 1, #left do
    if left:byte(i) ~= right:byte(i) then
      return left:byte(i) > right:byte(i)
    end
  end
  return false
end

-- The rank after the cursor's message, which may be gone and may share its score with many.
local function rank_after_cursor(index)
  local low = redis.call('ZCOUNT', index, '-inf', '(' .. ARGV[4])
  local high = redis.call('ZCOUNT', index, '-inf', ARGV[4])
  while low < high do
    local middle = math.floor((low + high) / 2)
    if sorts_after(redis.call('ZRANGE', index, middle, middle)[1], last_id) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

local index = ({ delayed = keys.delayed, inFlight = keys.in_flight, dead = keys.dead })[state]
if not index then
  return ready_page()
end

local rank = rank_after_cursor(index)
local ids = redis.call('ZRANGE', index, rank, rank + limit)
local page = fill_page((envelope.load(state == 'dead' and keys.dead_envelopes or keys.envelopes, ids)))
return {
  envelope.with_records(state == 'dead' and keys.dead_records or keys.records, page),
  #page < #ids and { tonumber(redis.call('ZSCORE', index, page[#page].id)), 0, 0 },
}
