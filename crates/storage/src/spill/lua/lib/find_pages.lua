-- Looks for the page that has a message, by the time in its id. Ids rise along the ready list only
-- roughly, since each server has its own clock. `overlap` is the most that they have gone back.
local keys = require 'queues.keys'
local layout = require 'layouts.page_entry'
local pages = require 'spill.pages'
local queue = require 'queues.queue'

-- Looks from the entry of a number on. Returns the next page that may have it, packed; or a number to
-- go on from; or nothing.
return function(id, from_entry)
  local time, overlap = struct.unpack('>I6', id), tonumber(redis.call('HGET', keys.meta, 'overlap'))
  local rank = pages.search(function(page)
    return page.reach >= time and page.first_entry >= from_entry
  end)
  local step, page = redis.call('LRANGE', keys.pages, rank, rank + queue.STEP - 1), nil
  for _, packed in ipairs(step) do
    page = layout.unpack(packed)
    if page.earliest <= time and time <= page.latest and page.count > 0 then
      return packed
    elseif page.reach - overlap > time then
      return nil
    end
  end
  return #step == queue.STEP and page.first_entry + page.entries or nil
end
