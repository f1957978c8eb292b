//! Brings a store's key layout up to this release's.

#[path = "../../../migrations/0002-chunks/mod.rs"]
mod to_format_2;

pub use self::to_format_2::run_on_straggler;
use crate::{
    OpenError, Secret, keys,
    redis::{connection::Connection, reply::Reply, script::script},
};

const LAYOUT: usize = 2;

/// Whether no server has ever set the store up, as far as it knows.
pub async fn is_blank(redis: &Connection) -> Result<bool, OpenError> {
    Ok(!redis.call("EXISTS", &[keys::STORE]).await?.flag()?)
}

/// Servers may race, so each step is safe to repeat.
pub async fn migrate(redis: &Connection, secret: &Secret) -> Result<(), OpenError> {
    loop {
        let record = redis.call("HMGET", &[keys::STORE, "layout", "migrating", "fingerprint"]);
        match finished_layout(record.await?, secret)? {
            0 => {
                tracing::info!("the store is empty; setting it up");
                let script = script!("../../../migrations/0001-claim-store.lua");
                let args = vec![secret.fingerprint().into(), (LAYOUT as u32).into()];
                redis.run(script, vec![keys::STORE.into()], args).await?;
            }
            1 => to_format_2::run(redis).await?,
            _ => return Ok(()),
        }
    }
}

/// Whether a store that has been set up is still this server's to use. It changes nothing.
pub async fn verify(redis: &Connection, secret: &Secret) -> Result<(), OpenError> {
    let record = redis.run(script!("lua/read_record.lua"), vec![keys::STORE.into()], Vec::new());
    match finished_layout(record.await?, secret)? {
        0 => Err(OpenError::Emptied),
        LAYOUT => Ok(()),
        found => Err(OpenError::OlderLayout { found }),
    }
}

/// A migration raises `layout` first, to stop older servers, and sets `migrating` until it is done.
fn finished_layout(record: Reply, secret: &Secret) -> Result<usize, OpenError> {
    let [layout, migrating, claimed_by] = record.fields()?;
    let layout = layout.present().map_or(Ok(0), |layout| layout.int::<usize>())?;
    if layout > LAYOUT {
        return Err(OpenError::NewerLayout { found: layout, known: LAYOUT });
    }
    if let Some(claimed_by) = claimed_by.present()
        && claimed_by.parse::<String>()? != secret.fingerprint()
    {
        return Err(OpenError::OtherSecret);
    }
    Ok(layout.saturating_sub(migrating.present().is_some().into()))
}
