-- The keys that every queue script is given, in the order of `Kind::keys`.
-- Ids are a UUID's 16 bytes, and times are milliseconds on the store's clock.
return {
  -- KEYS[1] never exists; see `guard` in keys.rs.
  due = KEYS[2], -- sorted set: the partition's index of due work
  usage = KEYS[3], -- hash: what the tenant uses in this partition
  ranking = KEYS[4], -- sorted set: the partition's queues, by bytes
  meta = KEYS[5], -- hash: settings and counters
  records = KEYS[6], -- hash: id -> body and attributes, written once and never parsed here
  ready = KEYS[7], -- list: tickets of ungrouped messages that were never delivered
  envelopes = KEYS[8], -- hash: id -> envelope, for every live message that has no ticket
  returned = KEYS[9], -- sorted set: the other ready ungrouped messages, by when they were due
  delayed = KEYS[10], -- sorted set: by when the delay ends
  in_flight = KEYS[11], -- sorted set: by when the lease ends
  grouped = KEYS[12], -- sorted set: ready grouped messages, by when they were due
  lines = KEYS[13], -- lexical set: group, sequence, id
  ring = KEYS[14], -- sorted set: the groups that may deliver, by turn
  busy = KEYS[15], -- hash: group -> messages in flight
  foreign_dead = KEYS[16], -- sorted set: live messages that are other queues' dead letters, by arrival
  memos = KEYS[17], -- hash: deduplication and receive attempt ids
  memo_expiry = KEYS[18], -- sorted set: the same, by when they expire
  dead = KEYS[19], -- sorted set: dead letters and messages that are leaving, in order
  dead_records = KEYS[20], -- hash: apart from `records`, so that a purge can unlink either whole
  dead_envelopes = KEYS[21], -- hash
  outbox = KEYS[22], -- sorted set: those of `dead` that are bound for another queue
  arrivals = KEYS[23], -- hash: generation of a source queue -> its last move that was accepted
  catalog = KEYS[24], -- hash: the tenant's queues in this partition -> their dead-letter targets
}
