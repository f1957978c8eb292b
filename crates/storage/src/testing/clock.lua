-- Takes the place of lua/clock.lua in this crate's tests. Time moves only when a test moves it, and
-- one queue's clock may be set apart from the others', as another shard's would be.
local now, skew = unpack(redis.call('HMGET', 'clocks', 'now', KEYS[6] or ''))

return { now = now + (skew or 0) }
