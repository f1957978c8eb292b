-- The part of the ready list that is paged out. While there is one, the list is three keys: `front`,
-- which receives read; `pages`, with a `PageEntry` for each page; and `ready`, to which sends add.
-- Entries keep their order, and paging out or in changes no entry's number.
local bisect = require 'bisect'
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.page_entry'
local marks = require 'chunks.marks'
local objects = require 'spill.objects'
local queue = require 'queues.queue'
local ready_list = require 'queues.ready_list'

local counts = queue.counts

local pages = {
  -- How soon the reaper asks again for a page that it needs in memory.
  RETRY = 1000,
}

-- Ranks are from 0, and -1 is the last.
function pages.at(rank)
  local packed = redis.call('LINDEX', keys.pages, rank)
  return packed and layout.unpack(packed) or nil
end

-- The rank of the first page that passes a test which all later ones pass too, or else their number.
function pages.search(passes)
  return bisect(0, counts.pages, function(rank)
    return passes(pages.at(rank))
  end)
end

-- The rank of the page that has the entry of this number, or of the first after it.
function pages.rank_of(number)
  return pages.search(function(page)
    return page.first_entry + page.entries > number
  end)
end

-- The number of the first entry in `ready`.
function pages.start_of_ready()
  local last = pages.at(-1)
  return last and last.first_entry + last.entries or counts.first_entry
end

-- Whether an entry whose chunk has this map, or none, can do without it.
function pages.may_page_out(map)
  local neither_listed_nor_gone = '[^' .. marks.LISTED .. marks.GONE .. ']'
  return not map or (map.location == '' and not map.is_kept and not string.find(map.marks, neither_listed_nor_gone))
end

-- Whether it is time to read ahead.
function pages.is_front_low()
  return redis.call('LLEN', keys.front) <= tonumber(redis.call('HGET', keys.meta, 'low_water'))
end

-- Takes some of a page's messages out of the queue.
function pages.release(page, count, bytes)
  marks.count(marks.LISTED, -count, -bytes)
  counts.live_spilled = counts.live_spilled - bytes
  objects.add(page.object, 'paged', -bytes)
  page.count, page.bytes = page.count - count, page.bytes - bytes
end

-- Removes the first page's entry. After the last, the list is one key again.
function pages.pop()
  redis.call('LPOP', keys.pages)
  counts.pages = counts.pages - 1
  while counts.pages == 0 and redis.call('EXISTS', keys.front) == 1 do
    redis.call('LPUSH', keys.ready, unpack(redis.call('RPOP', keys.front, 1000)))
  end
end

-- Drops the first page unread, and adds its messages to one of the queue's totals.
-- The entries ahead of it move up to take its numbers.
function pages.drop(page, total)
  counts[total], counts.first_entry = counts[total] + page.count, counts.first_entry + page.entries
  pages.release(page, page.count, page.bytes)
  pages.pop()
  ready_list.length = math.huge
end

local function is_spent(page)
  return page.count == 0 or queue.expires_at({ due_at = page.last_due_at }) <= clock.now
end

-- Drops the leading pages whose messages are all cancelled or expired.
function pages.drop_spent()
  for _ = 1, queue.STEP do
    local page = pages.at(0)
    if not (page and is_spent(page)) then
      return
    end
    pages.drop(page, 'expired')
  end
end

-- For a queue with no message in its front: when retention next has work.
function pages.next_at()
  local page = pages.at(0)
  if is_spent(page) then
    return clock.now
  end
  return queue.expires_at(page) > clock.now and queue.expires_at(page) or clock.now + pages.RETRY
end

-- Whether the reaper needs the next page in memory: for a move task, or to drop a part of it.
function pages.are_wanted()
  return (require('queues.tasks').active() ~= nil or queue.expires_at(pages.at(0)) <= clock.now)
    and pages.is_front_low()
end

return pages
