//! Brings a store's key layout up to this release's.

use crate::{
    OpenError, Secret,
    connection::Connection,
    keys,
    script::{Script, script},
};

/// Step `n` turns layout `n - 1` into `n`. Servers may race, so each step is safe to repeat.
static STEPS: [&Script; 1] = [script!("../../../migrations/0001-claim-store.lua")];

fn fingerprint_of(secret: &Secret) -> String {
    hex::encode(secret.signer("fingerprint").sign(&[]))
}

pub async fn replace_secret(redis: &Connection, secret: &Secret) -> Result<bool, OpenError> {
    match migrate(redis, secret).await {
        Err(OpenError::OtherSecret) => {}
        outcome => return outcome.map(|()| false),
    }
    let args = vec![fingerprint_of(secret).into()];
    redis.run(script!("lua/replace_secret.lua"), vec![keys::STORE.into()], args).await?;
    Ok(true)
}

pub async fn migrate(redis: &Connection, secret: &Secret) -> Result<(), OpenError> {
    let fingerprint = fingerprint_of(secret);
    loop {
        let reply = redis.call("HMGET", &[keys::STORE, "layout", "fingerprint"]).await?;
        let [layout, claimed_by] = reply.fields()?;
        let layout = layout.present().map_or(Ok(0), |layout| layout.int::<usize>())?;
        if layout > STEPS.len() {
            return Err(OpenError::NewerLayout { found: layout, known: STEPS.len() });
        }
        if let Some(claimed_by) = claimed_by.present()
            && claimed_by.parse::<String>()? != fingerprint
        {
            return Err(OpenError::OtherSecret);
        }
        let Some(step) = STEPS.get(layout) else { return Ok(()) };
        redis.run(step, vec![keys::STORE.into()], vec![fingerprint.as_str().into()]).await?;
    }
}
