//! Hears what is published on one channel.

use std::time::Duration;

use fred::{
    prelude::{EventInterface, PubsubInterface},
    types::Message,
};
use tokio::{
    sync::broadcast::{Receiver, error::RecvError},
    time::{Interval, MissedTickBehavior, interval},
};

use super::connection::{Address, Connection, Link};

const PRIMARY_CHECK: Duration = Duration::from_secs(1);

/// Any primary will do, since a Cluster passes what is published to all its nodes.
pub struct Subscription<'a> {
    redis: &'a Connection,
    address: Address,
    link: Link,
    messages: Receiver<Message>,
    checks: Interval,
}

pub enum Heard {
    Text(String),
    /// The subscriber fell behind, and missed some.
    Gap,
}

impl<'a> Subscription<'a> {
    pub async fn open(redis: &'a Connection, channel: &str) -> Option<Self> {
        let (address, link) = redis.open_link_for_hints().await?;
        let messages = link.client.message_rx();
        link.client.subscribe(channel).await.ok()?;
        let mut checks = interval(PRIMARY_CHECK);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Some(Self { redis, address, link, messages, checks })
    }

    /// `None` once the link has closed, or its server is no longer a primary.
    pub async fn next(&mut self) -> Option<Heard> {
        loop {
            tokio::select! {
                message = self.messages.recv() => return match message {
                    Ok(message) => Some(Heard::Text(message.value.into_string().unwrap_or_default())),
                    Err(RecvError::Lagged(_)) => Some(Heard::Gap),
                    Err(RecvError::Closed) => None,
                },
                () = self.link.closed.cancelled() => return None,
                _ = self.checks.tick() => self.redis.is_primary(&self.address).then_some(())?,
            }
        }
    }
}
