-- The keys that every room script is given, in the order of `Kind::keys`.
-- A visitor in line is in `seen`, and in one of `waiting` and `stepped_over`.
return {
  -- KEYS[1] never exists; see `guard` in keys.rs.
  due = KEYS[2], -- sorted set: the partition's index of due work
  usage = KEYS[3], -- hash: what the tenant uses in this partition
  ranking = KEYS[4], -- sorted set: the partition's rooms, by bytes
  meta = KEYS[5], -- hash: settings and counters
  waiting = KEYS[6], -- sorted set: by order of arrival
  stepped_over = KEYS[7], -- sorted set: those who were silent at their turn, with the same scores
  seen = KEYS[8], -- sorted set: everyone in line, by when they were last heard from
  admitted = KEYS[9], -- sorted set: by when the turn lapses or the session ends
  sessions = KEYS[10], -- hash: admitted visitor -> session
  admissions = KEYS[11], -- sorted set: how many had been admitted before each recent moment
  joins = KEYS[12], -- hash: address -> places taken this minute
  catalog = KEYS[13], -- hash: the tenant's rooms in this partition
}
