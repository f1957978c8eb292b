-- The keys that every lock script is given, in the order of `Kind::keys`.
-- A claim is one caller's interest in the lock: first a place in line, then a hold.
return {
  meta = KEYS[1], -- hash: counters
  claims = KEYS[2], -- hash: id -> claim
  holders = KEYS[3], -- sorted set: by when the lease ends
  uncollected = KEYS[4], -- set: holders whose callers have not yet been told
  waiters = KEYS[5], -- sorted set: by order of arrival
  deadlines = KEYS[6], -- sorted set: waiters, by when their places lapse
  servers = KEYS[7], -- sorted set: servers that have waiters, by when each counts as dead
  memos = KEYS[8], -- hash: what recent request ids led to
  memo_expiry = KEYS[9], -- sorted set: the same, by when they expire
  catalog = KEYS[10], -- hash: the tenant's locks in this partition -> '1' if held or awaited
  due = KEYS[11], -- sorted set: the partition's index of due work
  usage = KEYS[12], -- hash: what the tenant uses in this partition
  ranking = KEYS[13], -- sorted set: the partition's locks, by waiters
  fence = KEYS[14], -- string: the partition's last fencing token
}
