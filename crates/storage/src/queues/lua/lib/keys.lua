-- The keys that every queue script is given, in the order of `Kind::keys`.
-- Ids are a UUID's 16 bytes, and times are milliseconds on the store's clock.
return {
  meta = KEYS[1], -- hash: settings and counters
  records = KEYS[2], -- hash: id -> body and attributes, written once and never parsed here
  envelopes = KEYS[3], -- hash: id -> envelope, for every live message that has no ticket
  ready = KEYS[4], -- list: tickets of ungrouped messages that were never delivered
  returned = KEYS[5], -- sorted set: the other ready ungrouped messages, by when they were due
  delayed = KEYS[6], -- sorted set: by when the delay ends
  in_flight = KEYS[7], -- sorted set: by when the lease ends
  grouped = KEYS[8], -- sorted set: ready grouped messages, by when they were due
  lines = KEYS[9], -- lexical set: group, sequence, id
  ring = KEYS[10], -- sorted set: the groups that may deliver, by turn
  busy = KEYS[11], -- hash: group -> messages in flight
  guests = KEYS[12], -- sorted set: live messages that are other queues' dead letters, by arrival
  memos = KEYS[13], -- hash: deduplication and receive attempt ids
  memo_expiry = KEYS[14], -- sorted set: the same, by when they expire
  dead = KEYS[15], -- sorted set: dead letters and messages that are leaving, in order
  dead_records = KEYS[16], -- hash: apart from `records`, so that a purge can unlink either whole
  dead_envelopes = KEYS[17], -- hash
  outbox = KEYS[18], -- sorted set: those of `dead` that are bound for another queue
  arrivals = KEYS[19], -- hash: generation of a source queue -> its last move that was accepted
  catalog = KEYS[20], -- hash: the tenant's queues in this partition -> their dead-letter targets
  due = KEYS[21], -- sorted set: the partition's index of due work
  usage = KEYS[22], -- hash: what the tenant uses in this partition
  ranking = KEYS[23], -- sorted set: the partition's queues, by bytes
}
