#!lua flags=allow-oom
-- Replaces entries of `ready` with one for the page that has them now, and frees their chunks.
--   ARGV   the `PageEntry`; the manifests that it takes account of, as the last call gave them, or
--          ''; the id of each entry's chunk
--   Reply  1 if it did; 0 if the entries are no longer to be paged out; the manifests of what is
--          wanted of the chunks that have maps, packed, if those were not the ones given; nil if the
--          object is given up
local keys = require 'queues.keys'
local layout = require 'layouts.page_entry'
local manifest_layout = require 'layouts.manifest'
local maps = require 'chunks.maps'
local objects = require 'spill.objects'
local pages = require 'spill.pages'
local queue = require 'queues.queue'
local wanted = require 'chunks.wanted'

-- Far more than a spiller leaves in memory, and few enough for one command.
local LONGEST_FRONT = 7000
-- A long front is worked down before more is paged in, or each new page would add to it.
local HIGHEST_LOW_WATER = 256
local page, ids, counts = layout.unpack(ARGV[1]), { unpack(ARGV, 3) }, queue.counts

local function start_paging(front_length)
  if front_length > 0 then
    redis.call('RPUSH', keys.front, unpack(redis.call('LRANGE', keys.ready, 0, front_length - 1)))
  end
  redis.call('HSET', keys.meta, 'low_water', math.min(front_length, HIGHEST_LOW_WATER), 'overlap', 0)
  page.reach = page.latest
end

local function follow(last)
  local overlap = tonumber(redis.call('HGET', keys.meta, 'overlap'))
  if page.count > 0 and last.reach - page.earliest > overlap then
    redis.call('HSET', keys.meta, 'overlap', last.reach - page.earliest)
  end
  page.reach = math.max(last.reach, page.latest)
end

-- A number may have come to name another entry, since a page was dropped or the queue made again.
local function are_at(rank)
  local entries = redis.call('LRANGE', keys.ready, rank, rank + #ids - 1)
  for i, id in ipairs(ids) do
    if string.sub(entries[i] or '', 1, #id) ~= id then
      return false
    end
  end
  return true
end

local function page_out()
  local rank = page.first_entry - pages.start_of_ready()
  if rank < 0 or rank > (counts.pages > 0 and 0 or LONGEST_FRONT) or not are_at(rank) then
    return 0
  end
  local mapped, manifests = {}, {}
  maps.load(ids)
  for _, id in ipairs(ids) do
    local map = maps.known[id]
    if not pages.may_page_out(map) then
      return 0
    elseif map then
      mapped[#mapped + 1], manifests[#manifests + 1] = id, manifest_layout.pack(wanted.manifest(map))
    end
  end
  if table.concat(manifests) ~= ARGV[2] then
    return table.concat(manifests)
  end

  if counts.pages == 0 then
    start_paging(rank)
  else
    follow(pages.at(-1))
  end
  redis.call('RPUSH', keys.pages, layout.pack(page))
  counts.pages, counts.live_spilled = counts.pages + 1, counts.live_spilled + page.bytes
  objects.add(page.object, 'paged', page.bytes)

  redis.call('LTRIM', keys.ready, rank + page.entries, -1)
  redis.call('HDEL', keys.chunks, unpack(ids))
  if #mapped > 0 then
    redis.call('HDEL', keys.maps, unpack(mapped))
    redis.call('ZREM', keys.sparse, unpack(mapped))
    redis.call('ZREM', keys.spillable, unpack(mapped))
  end
  return 1
end

if not (counts and objects.find_written(page.object)) then
  return nil
end
local reply = page_out()
queue.count_indexes = require 'queues.index_bytes'
queue.save()
return reply
