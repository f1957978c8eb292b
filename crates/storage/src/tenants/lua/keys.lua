-- The keys that every tenant script is given, in the order of `keys::tenant`.
return {
  profile = KEYS[1], -- hash: see `Profile` in mod.rs
  key_ids = KEYS[2], -- sorted set: the tenant's keys, by when they were made
  tenants = KEYS[3], -- sorted set: every tenant, by when it was made
  names = KEYS[4], -- hash: folded name -> tenant
  api_keys = KEYS[5], -- hash: key id -> its tenant, hash and scopes
  departed = KEYS[6], -- set: deleted tenants whose data is still being removed
  store = KEYS[7], -- hash: the store's own record
  data_keys = KEYS[8], -- hash: tenant -> its data key, encrypted under the secret
}
