-- Adds to a queue what a format-1 server would have written.
--   KEYS   the queue's `meta`
--   ARGV   'tickets' and how many; or 'leaving', a place, the queue that they go to, and how many; or
--          'ask', then an SQS attribute and its value
local prefix = string.sub(KEYS[1], 1, -#'meta' - 1)
local usage = string.match(KEYS[1], '^(.*}:)') .. 'usage'
local SENT_AT = 1700000000000

local function add_record(hash, counter, body)
  local serial, record = redis.call('HINCRBY', KEYS[1], 'serial', 1), '\0\0\0\0' .. body
  local id = struct.pack('>I6I2I4I4', SENT_AT, 0x7000, 0x80000000 + serial, serial * 77)
  redis.call('HSET', prefix .. hash, id, record)
  redis.call('HINCRBY', KEYS[1], counter, #record + 160)
  redis.call('HINCRBY', usage, 'bytes', #record + 160)
  return id, struct.pack('>I6I6c16I4', SENT_AT, SENT_AT, id, #record), serial
end

if ARGV[1] == 'tickets' then
  for number = 1, ARGV[2] do
    local _, ticket = add_record('records', 'live_bytes', tostring(number))
    redis.call('RPUSH', prefix .. 'ready', ticket)
  end
elseif ARGV[1] == 'ask' then
  local settings = cjson.decode(redis.call('HGET', KEYS[1], 'settings'))
  settings.sqs.inert[ARGV[2]] = ARGV[3]
  redis.call('HSET', KEYS[1], 'settings', cjson.encode(settings))
elseif ARGV[1] == 'leaving' then
  for _ = 1, ARGV[4] do
    local id, ticket, serial = add_record('dead_records', 'dead_bytes', 'leaving ' .. ARGV[2])
    local rest = struct.pack('>c1c8I4I4I6I6I6BI6sss', ARGV[2], '12345678', 1, 1, 0, 0, 0, 0, 0, '', ARGV[3], ARGV[3])
    redis.call('HSET', prefix .. 'dead_envelopes', id, ticket .. rest)
    redis.call('ZADD', prefix .. 'dead', serial, id)
    redis.call('ZADD', prefix .. 'outbox', serial - 2 ^ 50, id)
  end
end
return 'done'
