-- Runs that are a whole chunk, as when messages are sent one at a time. The chunk's manifest passes
-- from the ready list to the run, and the chunk never needs a map unless the run is broken up.
local clock = require 'clock'
local deliveries = require 'queues.deliveries'
local entry_layout = require 'layouts.ready_entry'
local keys = require 'queues.keys'
local marks = require 'chunks.marks'
local new_run = require 'queues.new_run'
local queue = require 'queues.queue'
local run_layout = require 'layouts.run'

local counts = queue.counts

local whole_runs = {}

-- For each chunk, whether it has a map.
local function have_maps(chunks)
  local found = redis.call('HMGET', keys.maps, unpack(chunks))
  if counts.kept > 0 then
    for i, is_kept in ipairs(redis.call('HMGET', keys.kept_maps, unpack(chunks))) do
      found[i] = found[i] or is_kept
    end
  end
  return found
end

-- Leases the leading entries of a page of the list, and returns how many entries and messages.
local function lease_page(page, wanted, token, hidden_until)
  local chunks, fields, ends, leased = {}, {}, {}, 0
  for i = 1, #page do
    page[i] = entry_layout.unpack(page[i])
    chunks[i] = page[i].chunk
  end
  for i, has_map in ipairs(have_maps(chunks)) do
    local entry = page[i]
    local count = #entry.indexes
    if has_map or leased + count > wanted or not queue.afford(marks.size_of(entry)) then
      break
    end
    local name, packed, ends_at = new_run(entry, entry.indexes, true, token, hidden_until)
    fields[2 * i - 1], fields[2 * i], ends[2 * i - 1], ends[2 * i] = name, packed, ends_at, name
    deliveries[#deliveries + 1] = packed
    deliveries[#deliveries + 1] = entry.indexes
    leased = leased + count
  end
  if leased > 0 then
    redis.call('HSET', keys.runs, unpack(fields))
    redis.call('ZADD', keys.run_ends, unpack(ends))
    redis.call('LTRIM', keys.ready, string.format('%d', #fields / 2), '-1')
    counts.listed, counts.in_runs = counts.listed - leased, counts.in_runs + leased
    counts.first_entry = counts.first_entry + #fields / 2
    counts.index_bytes = counts.index_bytes + marks.RUN * #fields / 2
  end
  return #fields / 2, leased
end

-- Leases untouched chunks from the head of the list, while each fits in `wanted`. Returns how many
-- messages. It must come before ready_list.lua reads the list, none of which may be paged out.
function whole_runs.lease(wanted, token, hidden_until)
  local left, page_size = wanted, 2
  while left > 0 and counts.listed > 0 do
    -- One more than may be needed shows whether the list holds only entries that cancels emptied.
    local page = redis.call('LRANGE', keys.ready, '0', string.format('%d', math.min(page_size, left)))
    local entries, messages = lease_page(page, left, token, hidden_until)
    left, page_size = left - messages, 8 * page_size
    if entries < #page then
      if counts.listed == 0 then
        queue.needs_tending(clock.now)
      end
      break
    end
  end
  return wanted - left
end

-- Deletes the runs that ranges of receipts cover whole, and sets those ranges' `is_done`.
function whole_runs.delete(ranges, names)
  local found, covered, chunks, are_single = redis.call('HMGET', keys.runs, unpack(names)), {}, {}, true
  for i, range in ipairs(ranges) do
    local run = found[i] and not covered[names[i]] and run_layout.unpack(found[i])
    if run and #run.indexes == range.count and run.lease == range.lease and range.generation == queue.generation then
      run.range, covered[#covered + 1], chunks[#chunks + 1] = range, run, string.sub(run.name, 1, -2)
      covered[run.name], are_single = true, are_single and range.count == 1
    end
  end
  -- Whatever gives a chunk of one a map also ends its run.
  local mapped, done, freed = are_single and {} or have_maps(chunks), {}, queue.freed
  for i, run in ipairs(covered) do
    if not mapped[i] then
      local count = run.range.count
      marks.count(marks.IN_RUN, -count, -marks.size_of(run) - count * marks.OVERHEAD)
      counts.deleted, run.range.is_done = counts.deleted + count, true
      done[#done + 1], freed[#freed + 1] = run.name, chunks[i]
    end
  end
  if #done > 0 then
    counts.index_bytes = counts.index_bytes - marks.RUN * #done
    redis.call('HDEL', keys.chunks, unpack(freed))
    redis.call('HDEL', keys.runs, unpack(done))
    redis.call('ZREM', keys.run_ends, unpack(done))
  end
end

return whole_runs
