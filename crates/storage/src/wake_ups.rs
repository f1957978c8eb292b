//! Hears what `lua/hints.lua` publishes, and passes it to parked calls and to the reaper.

use std::time::Duration;

use tokio::{
    sync::Notify,
    time::{MissedTickBehavior, interval, sleep, timeout},
};

use crate::{
    Partition, Store, keys,
    redis::subscription::{Heard, Subscription},
};

/// The rest between two rounds of re-checks, which find what lost hints were about.
const RECHECK: Duration = Duration::from_secs(3);
/// A round wakes 2,000 subjects a second, so that thousands of idle queues never fill the store's time.
const SUBJECTS_AT_ONCE: usize = 8;
const PACE: Duration = Duration::from_millis(4);
const RESUBSCRIBE_DELAY: Duration = Duration::from_millis(200);

pub async fn listen(store: Store) {
    let were_lost = Notify::new();
    let subscribe = async {
        loop {
            listen_until_cut_off(&store, &were_lost).await;
            sleep(RESUBSCRIBE_DELAY).await;
        }
    };
    let recheck = async {
        loop {
            let _ = timeout(RECHECK, were_lost.notified()).await;
            wake_one_everywhere(&store).await;
        }
    };
    tokio::join!(subscribe, recheck);
}

/// One is enough: a call that leaves work behind wakes the next.
async fn wake_one_everywhere(store: &Store) {
    let mut pace = interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for subjects in store.0.parking.subjects().chunks(SUBJECTS_AT_ONCE) {
        pace.tick().await;
        subjects.iter().for_each(|subject| store.0.parking.wake(subject, 1));
    }
}

async fn listen_until_cut_off(store: &Store, were_lost: &Notify) -> Option<()> {
    let mut hints = Subscription::open(store.redis(), keys::HINTS_CHANNEL).await?;
    let assume_hints_were_lost = || {
        were_lost.notify_one();
        Partition::all().for_each(|partition| store.0.alarms.set(partition, Duration::ZERO));
    };
    assume_hints_were_lost();
    loop {
        match hints.next().await? {
            Heard::Text(hint) => _ = dispatch(store, &hint),
            Heard::Gap => assume_hints_were_lost(),
        }
    }
}

fn dispatch(store: &Store, hint: &str) -> Option<()> {
    let (kind, rest) = hint.split_once(' ')?;
    let (number, subject) = rest.split_once(' ')?;
    match kind {
        "wake" => store.0.parking.wake(subject, number.parse().ok()?),
        "later" => store.0.parking.wake_after(subject, Duration::from_millis(number.parse().ok()?)),
        "claim" => store.0.locks.parked_claims.wake_all(subject),
        "due" => {
            let delay = Duration::from_millis(number.parse().ok()?);
            store.0.alarms.set(Partition::of(subject), delay);
        }
        _ => {}
    }
    Some(())
}
