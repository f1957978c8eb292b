//! Where calls wait, in the server, until something changes. They hold no Redis connection.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Notify, futures::Notified};

#[derive(Default)]
pub struct Parking(Mutex<HashMap<String, Topic>>);

#[derive(Default)]
struct Topic {
    bell: Arc<Notify>,
    parked: usize,
}

/// A call's interest in a topic, for as long as it lives.
pub struct Spot<'a> {
    parking: &'a Parking,
    topic: String,
    bell: Arc<Notify>,
}

impl Parking {
    pub fn park(&self, topic: String) -> Spot<'_> {
        let mut topics = self.0.lock();
        let entry = topics.entry(topic.clone()).or_default();
        entry.parked += 1;
        Spot { parking: self, topic, bell: entry.bell.clone() }
    }

    /// Wakes the `count` calls that have waited longest.
    pub fn wake(&self, topic: &str, count: usize) {
        if let Some(topic) = self.0.lock().get(topic) {
            (0..count.min(topic.parked)).for_each(|_| topic.bell.notify_one());
        }
    }

    /// Unlike `wake`, this is not passed on by a call that turns out not to need it.
    pub fn wake_all(&self, topic: &str) {
        if let Some(topic) = self.0.lock().get(topic) {
            topic.bell.notify_waiters();
        }
    }

    pub fn topics(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }
}

impl Spot<'_> {
    /// Enable this before looking at the store, so that no change falls between the look and
    /// the wait. If it is dropped unused, a wake-up that it was given passes to another call.
    pub fn woken(&self) -> Notified<'_> {
        self.bell.notified()
    }

    pub fn wake_next(&self) {
        self.bell.notify_one();
    }
}

impl Drop for Spot<'_> {
    fn drop(&mut self) {
        let mut topics = self.parking.0.lock();
        if let Some(topic) = topics.get_mut(&self.topic) {
            topic.parked -= 1;
            if topic.parked == 0 {
                topics.remove(&self.topic);
            }
        }
    }
}
