//! Where calls wait, in the server, until something changes. They hold no Redis connection.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, futures::Notified},
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub struct Parking(Mutex<HashMap<String, Subject>>);

#[derive(Default)]
struct Subject {
    notify: Arc<Notify>,
    parked: usize,
    /// When a call is next to be woken, and the task that will do it.
    alarm: Option<(Instant, AbortOnDropHandle<()>)>,
}

/// A call's interest in a subject, for as long as it lives.
pub struct Waiter<'a> {
    parking: &'a Parking,
    subject: String,
    notify: Arc<Notify>,
}

impl Parking {
    pub fn park(&self, subject: String) -> Waiter<'_> {
        let mut subjects = self.0.lock();
        let entry = subjects.entry(subject.clone()).or_default();
        entry.parked += 1;
        Waiter { parking: self, subject, notify: entry.notify.clone() }
    }

    /// Wakes the `count` calls that have waited longest.
    pub fn wake(&self, subject: &str, count: usize) {
        if let Some(subject) = self.0.lock().get(subject) {
            (0..count.min(subject.parked)).for_each(|_| subject.notify.notify_one());
        }
    }

    /// Wakes one call after `delay`, unless one is to be woken before then.
    pub fn wake_after(&self, subject: &str, delay: Duration) {
        let at = Instant::now() + delay;
        if let Some(Subject { notify, alarm, .. }) = self.0.lock().get_mut(subject)
            && alarm.as_ref().is_none_or(|(set_for, task)| task.is_finished() || at < *set_for)
        {
            let notify = notify.clone();
            let task = tokio::spawn(async move {
                sleep_until(at).await;
                notify.notify_one();
            });
            *alarm = Some((at, AbortOnDropHandle::new(task)));
        }
    }

    /// Unlike `wake`, this is not passed on by a call that turns out not to need it.
    pub fn wake_all(&self, subject: &str) {
        if let Some(subject) = self.0.lock().get(subject) {
            subject.notify.notify_waiters();
        }
    }

    pub fn subjects(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }
}

impl Waiter<'_> {
    /// Enable this before looking at the store, so that no change falls between the look and
    /// the wait. If it is dropped unused, a wake-up that it was given passes to another call.
    pub fn woken(&self) -> Notified<'_> {
        self.notify.notified()
    }

    pub fn wake_next(&self) {
        self.notify.notify_one();
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut subjects = self.parking.0.lock();
        if let Some(subject) = subjects.get_mut(&self.subject) {
            subject.parked -= 1;
            if subject.parked == 0 {
                subjects.remove(&self.subject);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_earliest_alarm_wakes_one_call_once() {
        let (parking, began) = (Parking::default(), Instant::now());
        let waiter = parking.park("orders".into());
        for round in 1..=2 {
            for seconds in [5, 2, 3] {
                parking.wake_after("orders", Duration::from_secs(seconds));
            }
            timeout(Duration::from_secs(60), waiter.woken()).await.unwrap();
            assert_eq!(began.elapsed().as_secs(), 2 * round);
        }
        assert!(timeout(Duration::from_secs(60), waiter.woken()).await.is_err());
    }
}
