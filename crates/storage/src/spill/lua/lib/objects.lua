-- A queue's records of its spill objects; see `SpillObject`. A script changes them in memory. When
-- it saves, an object that nothing refers to is set to be removed, and one that is mostly waste to
-- be rewritten.
local clock = require 'clock'
local keys = require 'queues.keys'
local layout = require 'layouts.spill_object'
local queue = require 'queues.queue'
local sorted = require 'sorted'

-- A reader that was given a location has this long to use it.
local GRACE = 10000
-- Most objects empty by themselves in this time, and so are never rewritten.
local REWRITE_DELAY = 60000
local LEAST_WASTE = 8192
local OBJECTS_PER_CLAIM = 64
-- If the server that claimed a removal stops or fails, another takes it after this long.
local CLAIM = 10000

local counts, known, changed = queue.counts, {}, {}

local objects = {}

function objects.touch(object)
  if not object.is_changed then
    object.is_changed, changed[#changed + 1] = true, object
  end
end

function objects.find(id)
  if known[id] == nil then
    local packed = redis.call('HGET', keys.objects, id)
    local object = packed and layout.unpack(packed)
    known[id] = object
    if object then
      object.id = id
      if object.live_era ~= counts.live_era then
        object.paged, object.mapped, object.live_era = 0, 0, counts.live_era
        objects.touch(object)
      end
    end
  end
  return known[id]
end

-- For a writer whose object is now whole: the object, unless its removal has begun.
function objects.find_written(id)
  local object = objects.find(id)
  if object and object.is_condemned == 0 then
    object.writable_until = 0
    objects.touch(object)
    return object
  end
end

-- `holder` is 'paged', 'mapped' or 'kept'. The counted bytes may be negative.
function objects.add(id, holder, bytes)
  if bytes ~= 0 then
    local object = objects.find(id)
    object[holder] = object[holder] + bytes
    objects.touch(object)
  end
end

-- Whether the queue's owner has given up on whatever cannot be read of this object.
function objects.may_skip(object)
  return object.serial <= tonumber(redis.call('HGET', keys.meta, 'skip_up_to') or 0)
end

local function wanted_bytes(object)
  return object.paged + object.mapped + object.kept
end

local function is_sparse(object)
  local wanted = wanted_bytes(object)
  return object.paged == 0 and object.size - wanted >= math.max(wanted, LEAST_WASTE)
end

-- The ids of the objects to remove now, and of those to rewrite.
function objects.claim_due()
  local unwanted, sparse = {}, {}
  for _, id in ipairs(sorted.up_to(keys.object_times, clock.now, OBJECTS_PER_CLAIM)) do
    local object = objects.find(id)
    if wanted_bytes(object) == 0 then
      object.is_condemned, unwanted[#unwanted + 1] = 1, id
      objects.touch(object)
      redis.call('ZADD', keys.object_times, clock.now + CLAIM, id)
    elseif is_sparse(object) then
      sparse[#sparse + 1] = id
      redis.call('ZADD', keys.object_times, clock.now + REWRITE_DELAY, id)
    else
      redis.call('ZREM', keys.object_times, id)
    end
  end
  queue.needs_tending(math.max(clock.now, sorted.first_score(keys.object_times)))
  return unwanted, sparse
end

-- Reads a step of the objects after a purge, so that they drop what it removed.
function objects.sweep()
  for _, id in ipairs(require('queues.scan')('objects_cursor', keys.objects)) do
    objects.find(id)
  end
end

local function save(object)
  redis.call('HSET', keys.objects, object.id, layout.pack(object))
  if wanted_bytes(object) == 0 and object.is_condemned == 0 then
    local at = math.max(clock.now + GRACE, object.writable_until)
    redis.call('ZADD', keys.object_times, at, object.id)
    queue.needs_tending(at)
  elseif is_sparse(object)
    and redis.call('ZADD', keys.object_times, 'NX', clock.now + REWRITE_DELAY, object.id) == 1 then
    queue.needs_tending(clock.now + REWRITE_DELAY)
  end
end

queue.savers[#queue.savers + 1] = function()
  for i = 1, #changed do
    save(changed[i])
  end
end

return objects
