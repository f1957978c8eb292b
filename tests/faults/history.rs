//! What the clients saw. Times are on the clients' one clock.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Acknowledged,
    Refused,
    Unknown,
    /// A send that was acknowledged, and then so was a purge or deletion of its queue.
    Purged,
}

/// A producer's stream, and a position in it. On a FIFO queue the stream is the group.
pub type Key = (usize, u64);

pub fn body_of((stream, position): Key) -> String {
    // A large one takes its whole batch by another way to the store, and back.
    let repeats = if position % 400 == 7 { 4000 } else { (stream + position as usize) % 9 };
    format!("{stream}:{position}:{}", "주문\0".repeat(repeats))
}

pub fn key_of(body: &str) -> Option<Key> {
    let mut parts = body.split(':');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

/// When a call left, and when its reply came.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub asked: Instant,
    pub answered: Instant,
}

#[derive(Debug, Clone)]
pub struct Delivery {
    pub queue: String,
    pub body: String,
    pub message_id: String,
    pub received: Span,
    /// Until when no other consumer may get it: the lease's end, or the call that gave it up.
    pub held_until: Instant,
    pub delete: Option<(Outcome, Span)>,
}

/// A time during which a client was surely entitled to a lock or a seat.
#[derive(Debug, Clone, Copy)]
pub struct Tenure {
    pub from: Instant,
    pub until: Instant,
    pub fence: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Visit {
    pub joined: Span,
    /// When the last poll that was told to go on waiting left.
    pub last_waiting: Option<Instant>,
    /// `None` if the place vanished.
    pub seat: Option<Tenure>,
}

#[derive(Default)]
pub struct History {
    pub sends: HashMap<Key, Outcome>,
    pub acknowledged: usize,
    /// Those of one receive are adjacent, and in the order of its reply.
    pub deliveries: Vec<Delivery>,
    /// By stream, the queues that must each see its messages. One that is not here needs only one queue.
    pub routes: HashMap<usize, &'static [&'static str]>,
    /// Repeats of a completion that got another reply.
    pub changed_replies: usize,
    pub redrives: usize,
    /// Queues that redriven letters had not all come back to when their round ended.
    pub awaited_queues: Vec<String>,
    pub holds: Vec<Tenure>,
    pub visits: Vec<Visit>,
    /// Calls that were refused or had an unknown outcome, which shows that a fault was felt.
    pub failed_calls: usize,
    /// The longest that any producer went without an acknowledgement.
    pub longest_pause: Duration,
}
