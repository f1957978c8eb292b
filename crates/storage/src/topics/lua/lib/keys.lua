-- A topic's log has a queue's keys, so that chunks, counters and spill serve both; see
-- queues/lua/lib/keys.lua. Its messages are always listed, and its chunks always whole. Of those keys,
-- these are used differently:
--   lanes        hash: subscription id -> cursor; see cursors.lua
--   lane_times   sorted set: the cursors that are not idle, by when a mover should come
--   catalog      hash: the tenant's topics in this partition -> their logs' ids
-- And it has these besides.
return {
  subscriptions = KEYS[42], -- hash: id -> its revision, then its settings
  endpoints = KEYS[43], -- hash: subscriber and queue -> subscription id
  positions = KEYS[44], -- sorted set: the subscriptions that have not ended, by spot
  idle = KEYS[45], -- sorted set: those that had had everything when a mover last came, by spot
}
