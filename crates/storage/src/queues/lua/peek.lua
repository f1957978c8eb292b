#!lua flags=allow-oom
-- Reads a page of messages without receiving them.
--   ARGV   state, page size, then the cursor: an id and three numbers. For ready messages those are
--          offsets into `returned` and `grouped`, with a spot in the ready list between them; for the
--          others, the first is a score.
--   Reply  the envelopes, and the next cursor's numbers if there may be more; nil if there is no queue
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local queue = require 'queues.queue'
local ready = require 'queues.ready'
local ready_list = require 'queues.ready_list'
local run_members = require 'queues.run_members'
local upkeep = require 'queues.upkeep'

if not queue.exists then
  return nil
end
upkeep.run()
queue.save()

-- A spot in the ready list is an entry's number, times this, plus an index.
local SPOTS_PER_ENTRY = 256
local state, limit, last_id = ARGV[1], tonumber(ARGV[2]), ARGV[3]

-- As many of the candidates as a page may hold.
local function fill_page(candidates)
  local page, bytes = {}, 0
  for i, message in ipairs(candidates) do
    bytes = bytes + message.size
    if i > limit or bytes > queue.BYTES_PER_SCRIPT then
      break
    end
    page[i] = message
  end
  return page
end

local function ready_page()
  local returned, spot, grouped, count = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), limit + 1
  local function spot_of(rank, index)
    return (queue.counts.first_entry + rank - 1) * SPOTS_PER_ENTRY + index
  end
  local ahead = math.max(0, spot - spot_of(1, 0))
  local spans, gave_up_at = ready_list.spans(count, math.floor(ahead / SPOTS_PER_ENTRY) + 1, ahead % SPOTS_PER_ENTRY)
  local listed = ready.expand(spans)
  local ungrouped = ready.merge(ready.oldest_in(keys.returned, count, returned), listed, count)
  local candidates = ready.merge(ungrouped, ready.oldest_in(keys.grouped, count, grouped), count)
  local page, listed_left = fill_page(candidates), #listed
  for _, message in ipairs(page) do
    if message.entry then
      spot, listed_left = spot_of(message.entry.rank, string.byte(message.id, -1) + 1), listed_left - 1
    elseif message.group == '' then
      returned = returned + 1
    else
      grouped = grouped + 1
    end
  end
  if gave_up_at and listed_left == 0 then
    spot = spot_of(gave_up_at, 0)
  end
  return { envelope.pack_each(page), (#page < #candidates or gave_up_at ~= nil) and { returned, spot, grouped } }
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

local function comes_after(message, score, id)
  return message.score > score or (message.score == score and sorts_after(message.id, id))
end

-- A page's worth of members and one more, from a rank on, and their scores by member.
local function read_index(index, rank)
  local members, scores, found = {}, {}, redis.call('ZRANGE', index, rank, rank + limit + 1, 'WITHSCORES')
  for i = 1, #found, 2 do
    members[#members + 1], scores[found[i]] = found[i], tonumber(found[i + 1])
  end
  return members, scores
end

local function enveloped_after_cursor(index, hash)
  local ids, scores = read_index(index, rank_after_cursor(index))
  local messages = envelope.load(hash, ids)
  for _, message in ipairs(messages) do
    message.score = scores[message.id]
  end
  return messages
end

-- The cursor's own run sorts before the cursor, so this starts one run early.
local function add_members_of_runs(messages)
  local names, scores = read_index(keys.run_ends, math.max(0, rank_after_cursor(keys.run_ends) - 1))
  for _, message in ipairs(run_members.of(names, limit + 1 + run_members.MOST_IN_A_RUN)) do
    message.score, message.place = scores[message.run.name], envelope.IN_FLIGHT
    messages[#messages + 1] = comes_after(message, tonumber(ARGV[4]), last_id) and message or nil
  end
  table.sort(messages, function(left, right)
    return comes_after(right, left.score, left.id)
  end)
end

local index = ({ delayed = keys.delayed, inFlight = keys.in_flight, dead = keys.dead })[state]
if not index then
  return ready_page()
end

local candidates = enveloped_after_cursor(index, state == 'dead' and keys.dead_envelopes or keys.envelopes)
if state == 'inFlight' then
  add_members_of_runs(candidates)
end
local page = fill_page(candidates)
return { envelope.pack_each(page), #page < #candidates and { page[#page].score, 0, 0 } }
