#!lua flags=allow-oom
-- Reads a page of messages without receiving them.
--   ARGV   state, page size, then the cursor: an id and three numbers. For ready messages those are
--          offsets into `returned` and `grouped`, with a spot in the ready list between them; for the
--          others, the first is a score.
--   Reply  the envelopes, and the next cursor's numbers if there may be more; or else, if the next
--          messages are paged out, no envelopes, the cursor, the page's entry, and the time up to which
--          retention has run; nil if there is no queue
local bisect = require 'bisect'
local clock = require 'clock'
local envelope = require 'queues.envelope'
local keys = require 'queues.keys'
local page_layout = require 'layouts.page_entry'
local pages = require 'spill.pages'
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
    bytes = bytes + message.size + #message.last_error
    if i > limit or (i > 1 and bytes > queue.BYTES_PER_SCRIPT) then
      break
    end
    page[i] = message
  end
  return page
end

-- Turns ready_list.lua to the part of the list that has an entry. Returns the number of the part's
-- first entry; that of the next part's, if this is the front; and the page's entry, if it is a page.
local function turn_to(number)
  local counts = queue.counts
  if counts.pages == 0 then
    return counts.first_entry
  end
  local after_front = pages.at(0).first_entry
  if math.max(number, counts.first_entry) < after_front then
    return counts.first_entry, after_front
  end
  local page = pages.at(pages.rank_of(number))
  if page then
    return page.first_entry, nil, page
  end
  ready_list.key, ready_list.entries, ready_list.length = keys.ready, {}, math.huge
  return pages.start_of_ready()
end

local function due_by(messages, time)
  local due = {}
  for _, message in ipairs(messages) do
    due[#due + 1] = message.due_at <= time and message or nil
  end
  return due
end

local function ready_page()
  local returned, spot, grouped, count = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), limit + 1
  local first, next_part, paged = turn_to(math.floor(spot / SPOTS_PER_ENTRY))
  local function spot_of(rank, index)
    return (first + rank - 1) * SPOTS_PER_ENTRY + index
  end
  spot = math.max(spot, spot_of(1, 0))

  local listed, go_on_at = {}, nil
  if not paged then
    local rank = math.floor(spot / SPOTS_PER_ENTRY) - first + 1
    local spans, gave_up_at = ready_list.spans(count, rank, spot % SPOTS_PER_ENTRY)
    listed = ready.expand(spans)
    go_on_at = gave_up_at and spot_of(gave_up_at, 0) or (#listed < count and next_part and next_part * SPOTS_PER_ENTRY)
  end
  local ungrouped = ready.merge(ready.oldest_in(keys.returned, count, returned), listed, count)
  local candidates = ready.merge(ungrouped, ready.oldest_in(keys.grouped, count, grouped), count)
  if paged then
    candidates = due_by(candidates, paged.due_at)
    if #candidates == 0 then
      local expired_by = queue.rules.retention and clock.now - queue.rules.retention or 0
      return { {}, { returned, spot, grouped }, page_layout.pack(paged), expired_by }
    end
  end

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
  spot = listed_left == 0 and go_on_at or spot
  local may_have_more = #page < #candidates or go_on_at or paged
  return { envelope.pack_each(page), may_have_more and { returned, spot, grouped } or false }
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
  return bisect(low, high, function(rank)
    return sorts_after(redis.call('ZRANGE', index, rank, rank)[1], last_id)
  end)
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
