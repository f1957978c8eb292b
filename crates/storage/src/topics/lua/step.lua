#!lua flags=allow-oom
-- Takes movers' reports, and says what each is to do next. Like a write's, its reply is confirmed before
-- it is used: a failover could otherwise give a spot that was delivered to another message.
--   ARGV   a `Report` for each mover, packed; how many more subscriptions to claim
--   Reply  an order or 0 for each report; an order for each that was claimed; each spot in those, and its
--          window; the topic's name and signature version; the ids of the chunks that were freed; nil if
--          nothing is left of the topic. An order is the subscription's id, its tenant, its revision, its
--          spot, how many it has passed, and a task: 'close', 'deliver', or the room to probe for.
local clock = require 'clock'
local cursors = require 'topics.cursors'
local keys = require 'queues.keys'
local layout = require 'layouts.report'
local log = require 'topics.log'
local queue = require 'queues.queue'
local sorted = require 'sorted'
local unpack_all = require 'unpack_all'

if not queue.counts then
  return nil
end

-- Movers may race, so a claim only saves work. One that is abandoned lasts this long.
local CLAIM = 5000
local FIRST_PAUSE, LONGEST_PAUSE = 100, 3000
local now, windows, has_window = clock.now, {}, {}

local function task_for(cursor)
  if cursor.has_ended then
    return 'close'
  elseif not (cursor.needs or has_window[cursor.spot]) then
    has_window[cursor.spot], windows[#windows + 1], windows[#windows + 2] = true, cursor.spot, log.window(cursor.spot)
  end
  return cursor.needs or 'deliver'
end

local function order_for(cursor)
  local has_had_all = cursor.spot >= log.finish()
  if not cursors.is_invited(cursor.tenant) or (has_had_all and not queue.exists) then
    cursors.finish(cursor)
  end
  if has_had_all and not cursor.has_ended then
    cursor.passed, cursor.obstacle, cursor.pause, cursor.needs = queue.counts.sent, nil, nil, nil
    cursors.save(cursor)
    return nil
  end
  cursors.save(cursor, now + CLAIM)
  return { cursor.id, cursor.tenant, cursor.revision, cursor.spot, cursor.passed, task_for(cursor) }
end

local function take(report, cursor)
  if report.outcome == 'closed' then
    return cursors.remove(cursor)
  elseif report.from ~= cursor.spot and not cursor.has_ended then
    -- Another mover has got further, and goes on alone.
    return nil
  elseif report.to > cursor.spot then
    cursor.spot, cursor.passed, cursor.obstacle, cursor.pause = report.to, cursor.passed + report.count, nil, nil
    queue.counts.damaged = queue.counts.damaged + report.damaged
  end

  cursor.needs = nil
  if report.outcome == 'ended' then
    cursors.finish(cursor)
  elseif report.outcome == 'left' then
    return cursors.save(cursor, now)
  elseif report.outcome ~= 'ready' then
    cursor.obstacle, cursor.needs = report.outcome, report.needs
    cursor.pause = math.min(LONGEST_PAUSE, cursor.pause and 2 * cursor.pause or FIRST_PAUSE)
    return cursors.save(cursor, now + cursor.pause)
  end
  return order_for(cursor)
end

local orders, claimed = {}, {}
for i, report in ipairs(unpack_all(layout, ARGV[1])) do
  local cursor = cursors.find(report.subscription)
  orders[i] = cursor and take(report, cursor) or 0
end
if ARGV[2] ~= '0' then
  for _, id in ipairs(cursors.due(tonumber(ARGV[2]))) do
    claimed[#claimed + 1] = order_for(cursors.find(id)) or 0
  end
  queue.needs_tending(sorted.first_score(keys.lane_times))
end
cursors.trim_log()
queue.save()
return { orders, claimed, windows, queue.rules.name, queue.rules.signature_version, table.concat(queue.freed) }
