-- The keys that every queue script is given, in the order of `Kind::keys`. The values' layouts are
-- in `format/`. Ids are a UUID's 16 bytes, and times are milliseconds on the store's clock.
return {
  -- KEYS[1] never exists; see `guard` in keys.rs.
  due = KEYS[2], -- sorted set: the partition's index of due work
  usage = KEYS[3], -- hash: what the tenant uses in this partition
  ranking = KEYS[4], -- sorted set: the partition's queues, by bytes
  meta = KEYS[5], -- hash: settings and counters

  chunks = KEYS[6], -- hash: chunk id -> chunk
  ready = KEYS[7], -- list: an entry for each chunk that has listed messages
  maps = KEYS[8], -- hash: chunk id -> map
  runs = KEYS[9], -- hash: the id of its first message -> run
  run_ends = KEYS[10], -- sorted set: the same, by when the lease ends
  sparse = KEYS[11], -- sorted set: chunks, by when to compact them
  kept_chunks = KEYS[12], -- hash: see chunks/lua/lib/kept.lua
  kept_maps = KEYS[13], -- hash

  envelopes = KEYS[14], -- hash: id -> envelope, for each live message that is not listed or in a run
  returned = KEYS[15], -- sorted set: those that are ready and have no group, by when they were due
  delayed = KEYS[16], -- sorted set: by when the delay ends
  in_flight = KEYS[17], -- sorted set: by when the lease ends
  grouped = KEYS[18], -- sorted set: ready grouped messages, by when they were due
  lines = KEYS[19], -- lexical set: group, sequence, id
  ring = KEYS[20], -- sorted set: the groups that may deliver, by turn
  busy = KEYS[21], -- hash: group -> messages in flight
  foreign_dead = KEYS[22], -- sorted set: live messages that are other queues' dead letters, by arrival
  memos = KEYS[23], -- hash: deduplication and receive attempt ids
  memo_expiry = KEYS[24], -- sorted set: the same, by when they expire

  dead = KEYS[25], -- sorted set: dead letters, by rank
  dead_envelopes = KEYS[26], -- hash
  forwarding = KEYS[27], -- sorted set: those of `dead` that are for the queue's target

  lanes = KEYS[28], -- hash: target -> lane of the outbox
  lane_times = KEYS[29], -- sorted set: the same, by when a mover should come
  batches = KEYS[30], -- hash: lane id, batch number -> batch
  arrivals = KEYS[31], -- hash: id of a lane into this queue -> its last batch that was accepted
  catalog = KEYS[32], -- hash: the tenant's queues in this partition -> their dead-letter targets

  is_for_migration = KEYS[33] ~= nil,
}
