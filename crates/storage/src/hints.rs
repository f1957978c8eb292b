//! Hears what `lua/hints.lua` publishes, and passes it to parked calls and to the reaper.

use std::time::Duration;

use fred::prelude::{EventInterface, PubsubInterface};
use tokio::{
    sync::broadcast::error::RecvError,
    time::{MissedTickBehavior, interval, sleep},
};

use crate::{Partition, Store, keys};

/// The longest that a lost hint can leave a parked call asleep.
const RECHECK: Duration = Duration::from_secs(3);
const RESUBSCRIBE_DELAY: Duration = Duration::from_millis(200);

pub async fn listen(store: Store) {
    let subscribe = async {
        loop {
            listen_until_cut_off(&store).await;
            sleep(RESUBSCRIBE_DELAY).await;
        }
    };
    let recheck = async {
        loop {
            sleep(RECHECK).await;
            store.0.parking.wake_one_everywhere();
        }
    };
    tokio::join!(subscribe, recheck);
}

/// Any primary will do, since a Cluster passes what is published to all its nodes.
async fn listen_until_cut_off(store: &Store) -> Option<()> {
    let (address, link) = store.redis().open_link().await?;
    let mut hints = link.client.message_rx();
    link.client.subscribe(keys::HINTS_CHANNEL).await.ok()?;
    assume_hints_were_lost(store);

    let mut checks = interval(RECHECK / 3);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            hint = hints.recv() => match hint {
                Ok(hint) => _ = hint.value.as_str().and_then(|text| dispatch(store, &text)),
                Err(RecvError::Lagged(_)) => assume_hints_were_lost(store),
                Err(RecvError::Closed) => return None,
            },
            () = link.closed.cancelled() => return None,
            _ = checks.tick() => store.redis().is_primary(&address).then_some(())?,
        }
    }
}

fn assume_hints_were_lost(store: &Store) {
    store.0.parking.wake_one_everywhere();
    Partition::all().for_each(|partition| store.0.alarms.set(partition, Duration::ZERO));
}

fn dispatch(store: &Store, hint: &str) -> Option<()> {
    let (kind, rest) = hint.split_once(' ')?;
    let (number, subject) = rest.split_once(' ')?;
    match kind {
        "wake" => store.0.parking.wake(subject, number.parse().ok()?),
        "claim" => store.0.locks.parked_claims.wake_all(subject),
        "due" => {
            let delay = Duration::from_millis(number.parse().ok()?);
            store.0.alarms.set(Partition::of(subject), delay);
        }
        _ => {}
    }
    Some(())
}
