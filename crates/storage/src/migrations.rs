//! Brings a store's key layout up to this release's.

use crate::{
    OpenError, Secret, keys,
    redis::{
        connection::Connection,
        reply::Reply,
        script::{Script, script},
    },
};

/// Step `n` turns layout `n - 1` into `n`. Servers may race, so each step is safe to repeat.
static STEPS: [&Script; 1] = [script!("../../../migrations/0001-claim-store.lua")];

fn fingerprint_of(secret: &Secret) -> String {
    hex::encode(secret.signer("fingerprint").sign([]))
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

/// Whether no server has ever set the store up, as far as it knows.
pub async fn is_blank(redis: &Connection) -> Result<bool, OpenError> {
    Ok(!redis.call("EXISTS", &[keys::STORE]).await?.flag()?)
}

pub async fn migrate(redis: &Connection, secret: &Secret) -> Result<(), OpenError> {
    loop {
        let record = redis.call("HMGET", &[keys::STORE, "layout", "fingerprint"]).await?;
        let layout = layout_in(record, secret)?;
        let Some(step) = STEPS.get(layout) else { return Ok(()) };
        if layout == 0 {
            tracing::info!("the store is empty; setting it up");
        }
        redis.run(step, vec![keys::STORE.into()], vec![fingerprint_of(secret).into()]).await?;
    }
}

/// Whether a store that has been set up is still this server's to use. It changes nothing.
pub async fn verify(redis: &Connection, secret: &Secret) -> Result<(), OpenError> {
    let record = redis.run(script!("lua/read_record.lua"), vec![keys::STORE.into()], Vec::new());
    match layout_in(record.await?, secret)? {
        0 => Err(OpenError::Emptied),
        _ => Ok(()),
    }
}

fn layout_in(record: Reply, secret: &Secret) -> Result<usize, OpenError> {
    let [layout, claimed_by] = record.fields()?;
    let layout = layout.present().map_or(Ok(0), |layout| layout.int::<usize>())?;
    if layout > STEPS.len() {
        return Err(OpenError::NewerLayout { found: layout, known: STEPS.len() });
    }
    if let Some(claimed_by) = claimed_by.present()
        && claimed_by.parse::<String>()? != fingerprint_of(secret)
    {
        return Err(OpenError::OtherSecret);
    }
    Ok(layout)
}
