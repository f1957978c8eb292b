-- The keys that every room script is given, in the order of `Kind::keys`.
-- A visitor in line is in `seen`, and in one of `waiting` and `stepped_over`.
return {
  meta = KEYS[1], -- hash: settings and counters
  waiting = KEYS[2], -- sorted set: by order of arrival
  stepped_over = KEYS[3], -- sorted set: those who were silent at their turn, with the same scores
  seen = KEYS[4], -- sorted set: everyone in line, by when they were last heard from
  admitted = KEYS[5], -- sorted set: by when the turn lapses or the session ends
  sessions = KEYS[6], -- hash: admitted visitor -> session
  admissions = KEYS[7], -- sorted set: how many had been admitted before each recent moment
  joins = KEYS[8], -- hash: address -> places taken this minute
  catalog = KEYS[9], -- hash: the tenant's rooms in this partition
  due = KEYS[10], -- sorted set: the partition's index of due work
  usage = KEYS[11], -- hash: what the tenant uses in this partition
  ranking = KEYS[12], -- sorted set: the partition's rooms, by bytes
}
