//! What the store holds, which every server reports alike, and how this one finds it and the spill store.

use std::time::{Duration, Instant};

use prometheus::{GaugeVec, IntCounter, IntCounterVec, Opts, Registry, Result, TextEncoder};
use tokio::sync::Mutex;
use usher_domain::{
    queues::{Queue, QueueTotals},
    tenants::{Tenant, TenantId, Usage},
    topics::{Subscription, Topic},
};
use usher_storage::{Cause, Census, SpillStatus, Store};

/// A census is reused for this many times as long as it took, which bounds its share of the store.
const REUSE: u32 = 10;
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct StoreMetrics(Mutex<Option<(String, Instant)>>);

impl StoreMetrics {
    /// Works while the store is down too, which is when it is most wanted.
    pub async fn text(&self, store: &Store) -> Result<String> {
        let (outage, census) = tokio::join!(store.outage(), self.census_text(store));
        let spill = store.spill_status().as_ref().map(render_spill).transpose()?;
        Ok(render_health(outage.map(|outage| outage.cause))?
            + &spill.unwrap_or_default()
            + &census?)
    }

    async fn census_text(&self, store: &Store) -> Result<String> {
        let mut last = self.0.lock().await;
        if let Some((text, _)) =
            last.as_ref().filter(|(_, good_until)| Instant::now() < *good_until)
        {
            return Ok(text.clone());
        }
        let started = Instant::now();
        let census = store
            .census()
            .await
            .inspect_err(|error| tracing::warn!(%error, "no metrics from the store"))
            .ok();
        let text = render(census.as_ref())?;
        let good_for = if census.is_some() { REUSE * started.elapsed() } else { RETRY_AFTER };
        *last = Some((text.clone(), Instant::now() + good_for));
        Ok(text)
    }
}

pub struct Page(pub Registry);

impl Page {
    pub fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone())).map(|()| gauge)
    }

    pub fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(counter.clone())).map(|()| counter)
    }

    fn figure(&self, name: &str, help: &str, value: f64) -> Result<()> {
        self.gauge(name, help, &[]).map(|gauge| gauge.with_label_values::<&str>(&[]).set(value))
    }

    fn add_tenants(&self, tenants: &[(Tenant, Usage)]) -> Result<()> {
        let labels = ["tenant", "name", "resource"];
        let used = self.gauge("usher_tenant_usage", "What a tenant uses.", &labels)?;
        let allowed = self.gauge("usher_tenant_limit", "What it may use.", &labels)?;
        for (Tenant { tenant_id, name, limits, .. }, usage) in tenants {
            for (resource, amount, limit) in [
                ("stored_bytes", usage.stored_bytes, usage.max_stored_bytes),
                ("memory_bytes", usage.memory_bytes, usage.max_memory_bytes),
                ("queues", usage.queues, limits.max_queues.get().into()),
                ("topics", usage.topics, limits.max_topics.get().into()),
                ("rooms", usage.rooms, limits.max_rooms.get().into()),
                ("locks", usage.locks, limits.max_locks.get().into()),
            ] {
                let values = [tenant_id.as_str(), name.as_str(), resource];
                used.with_label_values(&values).set(amount as f64);
                allowed.with_label_values(&values).set(limit as f64);
            }
        }
        Ok(())
    }

    fn add_queues(&self, queues: &[(TenantId, Queue)]) -> Result<()> {
        let messages = self.gauge(
            "usher_queue_messages",
            "Messages in a queue.",
            &["tenant", "queue", "state"],
        )?;
        let age = self.gauge(
            "usher_queue_oldest_age_seconds",
            "Age of the oldest ready message.",
            &["tenant", "queue"],
        )?;
        let bytes = self.gauge(
            "usher_queue_bytes",
            "What a queue counts toward its tenant's limits, in memory and spilled.",
            &["tenant", "queue", "place"],
        )?;
        let outbox_wait = self.gauge(
            "usher_queue_outbox_wait_seconds",
            "How long messages for another queue have waited without any getting through.",
            &["tenant", "queue"],
        )?;
        let paused = self.gauge(
            "usher_queue_paused",
            "1 while a queue delivers nothing, because it is paused.",
            &["tenant", "queue"],
        )?;
        for (tenant, queue) in queues {
            let (tenant, name, stats) = (tenant.as_str(), queue.name.as_str(), queue.stats);
            for (state, count) in [
                ("ready", stats.ready),
                ("delayed", stats.delayed),
                ("in_flight", stats.in_flight),
                ("dead", stats.dead),
            ] {
                messages.with_label_values(&[tenant, name, state]).set(count as f64);
            }
            let memory = stats.stored_bytes.saturating_sub(stats.spilled_bytes);
            for (place, amount) in [("memory", memory), ("spill", stats.spilled_bytes)] {
                bytes.with_label_values(&[tenant, name, place]).set(amount as f64);
            }
            age.with_label_values(&[tenant, name]).set(stats.oldest_age_seconds as f64);
            paused.with_label_values(&[tenant, name]).set(queue.settings.attributes.paused.into());
            let longest = queue.outbox.iter().map(|lane| lane.waiting_seconds).max();
            outbox_wait.with_label_values(&[tenant, name]).set(longest.unwrap_or(0) as f64);
        }

        type Total = fn(&QueueTotals) -> u64;
        let totals: [(&str, &str, Total); 6] = [
            ("usher_queue_sent_total", "Messages stored by sends.", |totals| totals.sent),
            ("usher_queue_deleted_total", "Messages deleted by consumers.", |totals| {
                totals.deleted
            }),
            ("usher_queue_failed_total", "Deliveries that failed or timed out.", |totals| {
                totals.failed
            }),
            ("usher_queue_expired_total", "Messages dropped by retention.", |totals| {
                totals.expired
            }),
            ("usher_queue_dead_lettered_total", "Messages that became dead letters.", |totals| {
                totals.dead_lettered
            }),
            ("usher_queue_damaged_total", "Messages set aside as damaged.", |totals| {
                totals.damaged
            }),
        ];
        for (name, help, total) in totals {
            let counter = self.counter(name, help, &["tenant", "queue"])?;
            for (tenant, queue) in queues {
                counter
                    .with_label_values(&[tenant.as_str(), queue.name.as_str()])
                    .inc_by(total(&queue.totals));
            }
        }
        Ok(())
    }

    fn add_rooms_and_locks(&self, census: &Census) -> Result<()> {
        let visitors =
            self.gauge("usher_room_visitors", "Visitors of a room.", &["tenant", "room", "state"])?;
        let admitted = self.gauge(
            "usher_room_admitted_last_minute",
            "Visitors let in during the last minute.",
            &["tenant", "room"],
        )?;
        for (tenant, room) in &census.rooms {
            let (tenant, name, stats) = (tenant.as_str(), room.name.as_str(), room.stats);
            visitors.with_label_values(&[tenant, name, "waiting"]).set(stats.waiting as f64);
            visitors.with_label_values(&[tenant, name, "active"]).set(stats.active as f64);
            admitted.with_label_values(&[tenant, name]).set(stats.admitted_last_minute as f64);
        }
        // By tenant, because locks often have a name for each order or user.
        let waiters = self.gauge(
            "usher_lock_waiters",
            "Waiters on a tenant's most contended locks.",
            &["tenant"],
        )?;
        for (tenant, count) in &census.lock_waiters {
            waiters.with_label_values(&[tenant.as_str()]).add(*count as f64);
        }
        Ok(())
    }
}

fn render_health(cause: Option<Cause>) -> Result<String> {
    let page = Page(Registry::new());
    page.figure(
        "usher_store_up",
        "Whether every shard of the store takes the writes that receive and delete.",
        cause.is_none_or(Cause::refuses_only_growth).into(),
    )?;
    page.figure("usher_store_writable", "Whether it takes sends too.", cause.is_none().into())?;
    let outage =
        page.gauge("usher_store_outage", "1 for the reason why it does not.", &["cause"])?;
    for possible in Cause::ALL {
        outage.with_label_values(&[possible.label()]).set((cause == Some(*possible)).into());
    }
    TextEncoder.encode_to_string(&page.0.gather())
}

/// What one key reaches.
pub struct Holdings {
    pub queues: Vec<Queue>,
    pub topics: Vec<Topic>,
    pub subscriptions: Vec<Subscription>,
}

pub fn render_tenant(tenant: (Tenant, Usage), holdings: Holdings) -> Result<String> {
    let (page, id) = (Page(Registry::new()), &tenant.0.tenant_id);
    page.add_queues(&Vec::from_iter(holdings.queues.into_iter().map(|queue| (id.clone(), queue))))?;
    page.add_topics(&Vec::from_iter(holdings.topics.into_iter().map(|topic| (id.clone(), topic))))?;
    page.add_subscriptions(&holdings.subscriptions)?;
    page.add_tenants(&[tenant])?;
    TextEncoder.encode_to_string(&page.0.gather())
}

fn render_spill(spill: &SpillStatus) -> Result<String> {
    let page = Page(Registry::new());
    page.figure(
        "usher_spill_up",
        "Whether this server reaches the spill store.",
        spill.is_up.into(),
    )?;
    page.figure(
        "usher_spill_writable",
        "0 if it does not, or its last attempt to spill, within a minute, failed.",
        spill.is_writable.into(),
    )?;
    page.figure("usher_spill_cap_bytes", "The most that is spilled.", spill.capacity as f64)?;
    for (name, help, count) in [
        (
            "usher_spill_written_bytes_total",
            "What this server has written there.",
            spill.written_bytes,
        ),
        ("usher_spill_read_bytes_total", "What it has read from there.", spill.read_bytes),
        (
            "usher_spill_unreadable_total",
            "Its reads that found an object missing or damaged.",
            spill.unreadable_reads,
        ),
    ] {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(count);
        page.0.register(Box::new(counter))?;
    }
    TextEncoder.encode_to_string(&page.0.gather())
}

fn render(census: Option<&Census>) -> Result<String> {
    let page = Page(Registry::new());
    if let Some(census) = census {
        let [queues, rooms, locks, topics] = census.counts.map(|count| count as f64);
        page.figure("usher_queues", "Queues of all tenants.", queues)?;
        page.figure("usher_topics", "Topics of all tenants.", topics)?;
        page.figure("usher_rooms", "Rooms of all tenants.", rooms)?;
        page.figure("usher_locks", "Locks that are held or awaited.", locks)?;
        page.figure(
            "usher_reaper_lag_seconds",
            "How late the oldest background work is.",
            census.reaper_lag.as_secs_f64(),
        )?;
        page.figure(
            "usher_store_memory_used_bytes",
            "Memory that the primaries use.",
            census.memory_used as f64,
        )?;
        page.figure(
            "usher_store_memory_cap_bytes",
            "Their caps, or 0 for none.",
            census.memory_cap.unwrap_or(0) as f64,
        )?;
        page.figure(
            "usher_spill_used_bytes",
            "The size of all spill objects.",
            census.spilled_bytes as f64,
        )?;
        page.add_tenants(&census.tenants)?;
        page.add_queues(&census.queues)?;
        page.add_topics(&census.topics)?;
        page.add_rooms_and_locks(census)?;
    }
    TextEncoder.encode_to_string(&page.0.gather())
}
