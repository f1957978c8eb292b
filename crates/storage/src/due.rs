//! How the reaper finds work without visiting idle things: each partition has an index of
//! what is due when, and hints ring an alarm for it.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};
use usher_domain::{Result, tenants::TenantId};

use crate::{
    Partition, Store,
    keys::{self, Kind},
    locks::LockStore,
    queues::QueueStore,
    redis::script::script,
    rooms::RoomStore,
    topics::Log,
};

/// The longest that a lost hint can delay due work.
const SWEEP: Duration = Duration::from_secs(5);

pub enum Work {
    Queue(QueueStore),
    Room(RoomStore),
    Lock(LockStore),
    Topic(Log),
}

pub struct Due {
    pub now: Vec<Work>,
    /// When the first of the rest is due.
    pub next_in: Option<Duration>,
}

pub struct Alarms(Vec<watch::Sender<Instant>>);

impl Default for Alarms {
    fn default() -> Self {
        Self(Partition::all().map(|_| watch::Sender::new(Instant::now())).collect())
    }
}

impl Alarms {
    /// Only ever brings the alarm forward.
    pub fn set(&self, partition: Partition, delay: Duration) {
        let at = Instant::now() + delay.min(SWEEP);
        self.0[partition.index()].send_if_modified(|alarm| {
            let is_sooner = at < *alarm;
            *alarm = at.min(*alarm);
            is_sooner
        });
    }
}

impl Store {
    /// Returns within `at_latest`, or sooner if a hint says that the partition has work.
    pub async fn wait_for_work(&self, partition: Partition, at_latest: Option<Duration>) {
        self.0.alarms.set(partition, at_latest.unwrap_or(SWEEP));
        let alarm = &self.0.alarms.0[partition.index()];
        let mut changes = alarm.subscribe();
        loop {
            let at = *changes.borrow_and_update();
            if tokio::time::timeout_at(at, changes.changed()).await.is_err() {
                break;
            }
        }
        alarm.send_replace(Instant::now() + SWEEP);
    }

    pub async fn due_work(&self, partition: Partition, limit: u32) -> Result<Due> {
        let index = vec![keys::due(partition).into()];
        let reply = self.redis().run(script!("lua/due.lua"), index, vec![limit.into()]).await?;
        let mut due = Due { now: Vec::new(), next_in: None };
        for (address, wait) in reply.rows(|[address, wait]| Ok((address, wait.int()?)))? {
            if wait > 0 {
                due.next_in = Some(Duration::from_millis(wait));
                break;
            }
            due.now.push(self.work_at(&address.parse::<String>()?)?.1);
        }
        Ok(due)
    }

    /// The queue, or the topic's log, at an address.
    pub(crate) fn holder_at(&self, address: &str) -> Result<QueueStore> {
        let (kind, tenant, name) = keys::split_address(address)?;
        Ok(self.tenant(tenant).holder(kind, name.parse()?))
    }

    /// The thing at an address, and whose it is.
    pub(crate) fn work_at(&self, address: &str) -> Result<(TenantId, Work)> {
        let (kind, tenant, name) = keys::split_address(address)?;
        let tenant = self.tenant(tenant);
        let work = match kind {
            Kind::Queue => Work::Queue(tenant.queue(name.parse()?)),
            Kind::Topic => Work::Topic(tenant.log(name.parse()?)),
            Kind::Room => Work::Room(tenant.room(name.parse()?)),
            Kind::Lock => Work::Lock(tenant.lock(name.parse()?)),
        };
        Ok((tenant.id, work))
    }
}
