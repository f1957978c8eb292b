-- The keys that every lock script is given, in the order of `Kind::keys`.
-- A claim is one caller's interest in the lock: first a place in line, then a hold.
return {
  -- KEYS[1] never exists; see `guard` in keys.rs.
  due = KEYS[2], -- sorted set: the partition's index of due work
  usage = KEYS[3], -- hash: what the tenant uses in this partition
  ranking = KEYS[4], -- sorted set: the partition's locks, by waiters
  meta = KEYS[5], -- hash: counters
  claims = KEYS[6], -- hash: id -> claim
  holders = KEYS[7], -- sorted set: by when the lease ends
  uncollected = KEYS[8], -- set: holders whose callers may not yet have been told
  waiters = KEYS[9], -- sorted set: by order of arrival
  deadlines = KEYS[10], -- sorted set: waiters, by when their places lapse
  servers = KEYS[11], -- sorted set: servers that have waiters, by when each counts as dead
  memos = KEYS[12], -- hash: what recent request ids led to
  memo_expiry = KEYS[13], -- sorted set: the same, by when they expire
  catalog = KEYS[14], -- hash: the tenant's locks in this partition -> '1' if held or awaited
  fence = KEYS[15], -- string: the partition's last fencing token
}
