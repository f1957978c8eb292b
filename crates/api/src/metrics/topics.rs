//! The series of topics and of subscriptions.

use prometheus::Result;
use usher_domain::{
    tenants::TenantId,
    topics::{Subscription, Topic},
};

use super::store::Page;

impl Page {
    pub fn add_topics(&self, topics: &[(TenantId, Topic)]) -> Result<()> {
        let labels = ["tenant", "topic"];
        let [subscriptions, pending, age] = [
            ("usher_topic_subscriptions", "A topic's subscriptions."),
            ("usher_topic_pending_messages", "Messages that some subscription has not had yet."),
            ("usher_topic_oldest_age_seconds", "Age of the oldest of those."),
        ]
        .map(|(name, help)| self.gauge(name, help, &labels));
        let [published, expired, damaged] = [
            ("usher_topic_published_total", "Messages stored by publishes."),
            (
                "usher_topic_expired_total",
                "Messages dropped by retention before every subscription had them.",
            ),
            ("usher_topic_damaged_total", "Deliveries passed over as damaged."),
        ]
        .map(|(name, help)| self.counter(name, help, &labels));
        let (gauges, counters) =
            ([subscriptions?, pending?, age?], [published?, expired?, damaged?]);
        let help = "What a topic counts toward its tenant's limits, in memory and spilled.";
        let bytes = self.gauge("usher_topic_bytes", help, &["tenant", "topic", "place"])?;

        for (tenant, Topic { name, stats, totals, .. }) in topics {
            let values = [tenant.as_str(), name.as_str()];
            let figures = [stats.subscriptions, stats.pending, stats.oldest_age_seconds];
            for (gauge, figure) in gauges.iter().zip(figures) {
                gauge.with_label_values(&values).set(figure as f64);
            }
            for (counter, total) in
                counters.iter().zip([totals.published, totals.expired, totals.damaged])
            {
                counter.with_label_values(&values).inc_by(total);
            }
            let memory = stats.stored_bytes.saturating_sub(stats.spilled_bytes);
            for (place, amount) in [("memory", memory), ("spill", stats.spilled_bytes)] {
                bytes.with_label_values(&[values[0], values[1], place]).set(amount as f64);
            }
        }
        Ok(())
    }

    /// A subscriber's own. Those of a deleted topic are added to those of a new one with its name.
    pub fn add_subscriptions(&self, subscriptions: &[Subscription]) -> Result<()> {
        let labels = ["tenant", "queue", "topic_owner", "topic"];
        let pending = self.gauge(
            "usher_subscription_pending_messages",
            "Messages that it has not had yet.",
            &labels,
        )?;
        let age = self.gauge(
            "usher_subscription_oldest_age_seconds",
            "Age of the oldest of those.",
            &labels,
        )?;
        let expired = self.counter(
            "usher_subscription_expired_total",
            "Messages that expired before it had them.",
            &labels,
        )?;
        for Subscription { subscriber, topic_owner, topic, lag, settings, .. } in subscriptions {
            let queue = settings.as_ref().map_or("", |settings| settings.queue.as_str());
            let values = [subscriber.as_str(), queue, topic_owner.as_str(), topic.as_str()];
            pending.with_label_values(&values).add(lag.pending as f64);
            let age = age.with_label_values(&values);
            age.set(age.get().max(lag.oldest_age_seconds as f64));
            expired.with_label_values(&values).inc_by(lag.expired);
        }
        Ok(())
    }
}
