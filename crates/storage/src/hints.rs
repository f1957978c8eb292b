//! Hears what `lua/hints.lua` publishes, and passes it to parked calls and to the reaper.

use std::time::Duration;

use fred::prelude::{EventInterface, PubsubInterface};
use tokio::{sync::broadcast::error::RecvError, time::MissedTickBehavior};

use crate::{Partition, Store, connection::Connection, keys};

/// The longest that a lost hint can leave a parked call asleep.
const RECHECK: Duration = Duration::from_secs(3);

pub async fn listen(store: Store, subscriber: Connection) {
    let mut hints = subscriber.client.message_rx();
    let mut reconnects = subscriber.client.reconnect_rx();
    let mut recheck = tokio::time::interval(RECHECK);
    recheck.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut subscribed = false;
    loop {
        if !subscribed {
            subscribed = subscriber.client.subscribe(keys::HINTS_CHANNEL).await.is_ok();
            assume_hints_were_lost(&store);
        }
        tokio::select! {
            hint = hints.recv() => match hint {
                Ok(hint) => _ = hint.value.as_str().and_then(|text| dispatch(&store, &text)),
                Err(RecvError::Lagged(_)) => assume_hints_were_lost(&store),
                Err(RecvError::Closed) => return,
            },
            _ = reconnects.recv() => subscribed = false,
            _ = recheck.tick() => store.0.parking.wake_one_everywhere(),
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
