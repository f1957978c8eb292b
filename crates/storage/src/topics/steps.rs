//! What passes between a log and the movers that serve its subscriptions. They share one script, so
//! that many subscriptions cost the log little more than one.

use std::{collections::HashMap, sync::Arc};

use usher_domain::{
    Result,
    tenants::TenantId,
    topics::{Obstacle, TopicName},
};
use uuid::Uuid;

use super::{Log, window::Window};
use crate::{
    format::layout::{layout, pack_all},
    redis::{
        Value,
        coalesce::{Call, Weight},
        reply::{Reply, Token, unexpected},
        script::script,
    },
};

const CLAIMED_AT_ONCE: usize = 100;
/// So that a script takes as many reports as it claims.
const WEIGHT_OF_A_REPORT: usize = 10;

layout! {
    /// What a mover has done for a subscription.
    pub struct Report {
        pub subscription: Uuid,
        /// The cursor moves from one spot to the other, unless another mover has moved it.
        pub from: u64,
        pub to: u64,
        /// The messages between those, and how many of them could not be read.
        pub count: u32,
        pub damaged: u32,
        /// What the message that found no room counts as.
        pub needs: u64,
        /// An `Outcome`.
        pub outcome: String,
    }
}

#[derive(Clone, Copy)]
pub enum Outcome {
    /// For the next order.
    Ready,
    /// With what the message that could not be delivered counts as, if that is why.
    HeldUp(Obstacle, u64),
    /// Another mover is to go on.
    Left,
    /// One of the tenants is deleted.
    Ended,
    Closed,
}

impl Report {
    #[must_use]
    pub fn with(self, outcome: Outcome) -> Self {
        let (word, needs) = match outcome {
            Outcome::Ready => ("ready", 0),
            Outcome::HeldUp(obstacle, needs) => (obstacle.as_str(), needs),
            Outcome::Left => ("left", 0),
            Outcome::Ended => ("ended", 0),
            Outcome::Closed => ("closed", 0),
        };
        Self { outcome: word.to_owned(), needs, ..self }
    }
}

pub enum Task {
    Deliver(Arc<Window>),
    /// The last delivery failed. Find out, without reading any body, whether there is now this much room.
    Probe(u64),
    /// The subscription has ended. Remove what its subscriber has of it.
    Close,
}

/// What a mover is to do for a subscription.
pub struct Order {
    pub task: Task,
    pub subscription: Uuid,
    pub subscriber: TenantId,
    pub revision: Token,
    pub spot: u64,
    /// How many messages came before that.
    pub passed: u64,
    pub topic: TopicName,
    pub signature_version: u8,
}

pub enum StepCall {
    Claim,
    Report(Report),
}

impl Call for StepCall {
    type Target = Log;
    /// `None` stands for a subscription that has had everything.
    type Output = Vec<Option<Order>>;

    fn weight(&self) -> Weight {
        Weight { items: if let Self::Claim = self { 0 } else { WEIGHT_OF_A_REPORT }, bytes: 0 }
    }

    async fn run(log: &Log, calls: Vec<Self>) -> Result<Vec<Self::Output>> {
        let reports = pack_all(calls.iter().filter_map(|call| match call {
            Self::Claim => None,
            Self::Report(report) => Some(report),
        }));
        let has_claim = calls.iter().any(|call| matches!(call, Self::Claim));
        let claims = if has_claim { CLAIMED_AT_ONCE as u32 } else { 0 };
        let args = vec![Value::Bytes(reports.into()), claims.into()];
        let [orders, claimed, windows, topic, signature_version, freed] =
            log.0.run(script!("lua/step.lua"), args).await?.fields()?;
        log.0.chunk_cache().remove_freed(freed)?;

        let windows = windows.rows(|[spot, window]| {
            let spot = spot.int()?;
            Ok((spot, Arc::new(Window::new(spot, window)?)))
        });
        let header = (HashMap::from_iter(windows?), topic.parse()?, signature_version.int()?);
        let mut orders = orders.rows(|[order]| read_order(order, &header))?.into_iter();
        let mut claimed = claimed.rows(|[order]| read_order(order, &header))?;
        let output = |call: &Self| match call {
            Self::Claim => std::mem::take(&mut claimed),
            Self::Report(_) => Vec::from_iter(orders.next()),
        };
        Ok(calls.iter().map(output).collect())
    }
}

fn read_order(
    order: Reply,
    (windows, topic, signature_version): &(HashMap<u64, Arc<Window>>, TopicName, u8),
) -> Result<Option<Order>> {
    let Value::Array(_) = order.0 else { return Ok(None) };
    let [id, tenant, revision, spot, passed, task] = order.fields()?;
    let spot = spot.int()?;
    let task = match task.0.as_bytes() {
        Some(b"close") => Task::Close,
        Some(_) => {
            Task::Deliver(windows.get(&spot).cloned().ok_or_else(|| unexpected("a window"))?)
        }
        None => Task::Probe(task.int()?),
    };
    Ok(Some(Order {
        task,
        subscription: Uuid::from_bytes(id.array()?),
        subscriber: tenant.parse()?,
        revision: revision.array()?,
        spot,
        passed: passed.int()?,
        topic: topic.clone(),
        signature_version: *signature_version,
    }))
}

impl Log {
    /// Orders for some subscriptions that need a mover and have none, and whether there may be more.
    pub(super) async fn claim(&self) -> Result<(Vec<Order>, bool)> {
        let claimed = self.shared().steps.submit(self.store(), self, StepCall::Claim).await?;
        let may_be_more = claimed.len() == CLAIMED_AT_ONCE;
        Ok((claimed.into_iter().flatten().collect(), may_be_more))
    }

    /// Gives the mover its next order, if there is one.
    pub(super) async fn report(&self, report: Report) -> Result<Option<Order>> {
        let next = self.shared().steps.submit(self.store(), self, StepCall::Report(report)).await?;
        Ok(next.into_iter().flatten().next())
    }
}
