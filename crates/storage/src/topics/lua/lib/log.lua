-- A topic's messages, which are a ready list that loses entries only from its head. Entries never change
-- their numbers, so a *spot*, which is an entry's number times 256 plus an index, names a message for good.
local clock = require 'clock'
local entry_layout = require 'layouts.ready_entry'
local keys = require 'queues.keys'
local marks = require 'chunks.marks'
local page_layout = require 'layouts.page_entry'
local pages = require 'spill.pages'
local queue = require 'queues.queue'

local SPOTS_PER_ENTRY = 256
local MESSAGES_PER_WINDOW = 500

local counts, finish = queue.counts, nil

local log = {}

function log.start()
  return counts.first_entry * SPOTS_PER_ENTRY
end

-- How many messages came before that.
function log.dropped()
  return counts.sent - counts.listed
end

-- The spot of the next message to be published.
function log.finish()
  finish = finish or (pages.start_of_ready() + redis.call('LLEN', keys.ready)) * SPOTS_PER_ENTRY
  return finish
end

-- The list that has a spot's entry, and its rank there; or else the page that has it.
local function locate(spot)
  local number = math.floor(spot / SPOTS_PER_ENTRY)
  if counts.pages > 0 and number < pages.at(0).first_entry then
    return keys.front, number - counts.first_entry
  end
  local page = counts.pages > 0 and pages.at(pages.rank_of(number))
  if page then
    return nil, nil, page
  end
  return keys.ready, number - pages.start_of_ready()
end

-- When the message at a spot was published. If it is paged out, when the page's first was.
function log.published_at(spot)
  if spot >= log.finish() then
    return clock.now
  end
  local key, rank, page = locate(spot)
  return (page or entry_layout.unpack(redis.call('LINDEX', key, rank))).due_at
end

-- For a reply: a list of entries from a spot's on, each packed; or else the page that has it, packed.
function log.window(spot)
  local key, rank, page = locate(spot)
  if page then
    return page_layout.pack(page)
  end
  local entries_per_message = (log.finish() - log.start()) / SPOTS_PER_ENTRY / counts.listed
  local count = math.min(queue.STEP, math.ceil(MESSAGES_PER_WINDOW * entries_per_message))
  return redis.call('LRANGE', key, rank, rank + count - 1)
end

local function drop_entries(key, most, published_by)
  local ids = {}
  for i, packed in ipairs(redis.call('LRANGE', key, 0, most - 1)) do
    local entry = entry_layout.unpack(packed)
    if entry.due_at > published_by then
      break
    end
    marks.count(marks.LISTED, -#entry.indexes, -marks.size_of(entry) - #entry.indexes * marks.OVERHEAD)
    ids[i], queue.freed[#queue.freed + 1] = entry.chunk, entry.chunk
  end
  if #ids > 0 then
    redis.call('LTRIM', key, #ids, -1)
    redis.call('HDEL', keys.chunks, unpack(ids))
    counts.first_entry = counts.first_entry + #ids
  end
end

-- A page goes only whole, and only once nothing is ahead of it.
local function drop_pages(before, published_by)
  for _ = 1, queue.STEP do
    local page = pages.at(0)
    if not page or page.first_entry + page.entries > before or page.last_due_at > published_by then
      return
    end
    pages.drop(page, 'deleted')
  end
end

-- Drops a bounded part of what is before a spot, and was published by a time.
function log.drop(spot, published_by)
  local first, before = counts.first_entry, math.floor(math.min(spot, log.finish()) / SPOTS_PER_ENTRY)
  if before <= first then
    return
  elseif counts.pages > 0 and redis.call('EXISTS', keys.front) == 0 then
    drop_pages(before, published_by)
  else
    drop_entries(counts.pages > 0 and keys.front or keys.ready, math.min(queue.STEP, before - first), published_by)
  end
  queue.behind = queue.behind or (first < counts.first_entry and counts.first_entry < before)
end

-- When retention next has work.
function log.expires_at()
  if counts.listed == 0 then
    return math.huge
  end
  local _, _, page = locate(log.start())
  return queue.expires_at({ due_at = page and page.last_due_at or log.published_at(log.start()) })
end

return log
