-- The store's time. It is read once, because it advances inside a script on some servers.
local time = redis.call('TIME')

return {
  now = time[1] * 1000 + math.floor(time[2] / 1000),
}
