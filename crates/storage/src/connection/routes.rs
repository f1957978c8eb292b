//! Keeps a checked connection open to each primary, and says which serves a slot.

use std::{
    collections::HashMap,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::{
    checks::{self, Durability, Info},
    discovery::{Discovery, Owners},
    endpoint::{Address, Endpoint},
    link::Link,
    replicas::Replicas,
};
use crate::OpenError;

const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

pub struct Node {
    pub address: Address,
    pub link: Arc<Link>,
    /// Set when writes need replicas' acknowledgements.
    pub replicas: Option<Replicas>,
    memory_cap: AtomicU64,
    memory_used: AtomicU64,
}

#[derive(Default)]
pub struct Routes {
    owners: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    /// Since when some primary has been out of reach.
    pub broken_since: Option<Instant>,
}

impl Routes {
    pub fn node_for(&self, slot: u16) -> Option<Arc<Node>> {
        let (_, node) = self.owners.iter().find(|(slots, _)| slots.contains(&slot))?;
        node.link.is_open().then(|| node.clone())
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        let by_address: HashMap<_, _> =
            self.owners.iter().map(|(_, node)| (&node.address, node)).collect();
        by_address.into_values()
    }

    pub fn memory_used(&self) -> u64 {
        self.nodes().map(|node| node.memory_used.load(Relaxed)).sum()
    }

    /// `None` if any primary has no cap.
    pub fn memory_cap(&self) -> Option<u64> {
        let caps =
            self.nodes().map(|node| Some(node.memory_cap.load(Relaxed)).filter(|cap| *cap > 0));
        caps.sum::<Option<u64>>().filter(|total| *total > 0)
    }
}

pub struct Surveyor {
    endpoint: Endpoint,
    durability: Durability,
    discovery: Arc<Discovery>,
    owners: Owners,
    nodes: HashMap<Address, Arc<Node>>,
    pub routes: watch::Sender<Routes>,
    /// Asks for a survey now.
    pub nudge: Arc<Notify>,
}

impl Surveyor {
    pub fn new(endpoint: &Endpoint, durability: Durability) -> Self {
        Self {
            endpoint: endpoint.clone(),
            durability,
            discovery: Arc::new(Discovery::new(endpoint.clone())),
            owners: Vec::new(),
            nodes: HashMap::new(),
            routes: watch::Sender::default(),
            nudge: Arc::default(),
        }
    }

    pub async fn keep_watch(mut self) {
        let mut last_trouble = None;
        loop {
            let _ = timeout(SURVEY_INTERVAL, self.nudge.notified()).await;
            let trouble = self.survey().await.err().map(|error| error.to_string());
            match &trouble {
                same if *same == last_trouble => {}
                Some(trouble) => tracing::error!(trouble, "the store is not usable"),
                None => tracing::info!("the store is usable again"),
            }
            last_trouble = trouble;
            sleep(SHORTEST_INTERVAL).await;
        }
    }

    /// Publishes the routes that work even when others do not, and returns the first trouble.
    pub async fn survey(&mut self) -> Result<(), OpenError> {
        // With no guide to ask, the last known primaries are still worth trying.
        let discovered = self.discovery.owners().await.map(|owners| self.owners = owners);
        self.nodes.retain(|address, node| {
            node.link.is_open() && self.owners.iter().any(|(_, owner)| owner == address)
        });

        let mut wanted: HashMap<_, _> =
            self.owners.iter().map(|(_, address)| (address.clone(), None)).collect();
        wanted.extend(self.nodes.drain().map(|(address, node)| (address, Some(node))));
        let visits =
            join_all(wanted.into_iter().map(|(address, node)| self.visit(address, node))).await;
        let mut trouble = None;
        for visit in visits {
            match visit {
                Ok(node) => _ = self.nodes.insert(node.address.clone(), node),
                Err(error) => trouble = Some(error),
            }
        }

        let reachable = self
            .owners
            .iter()
            .filter_map(|(slots, address)| Some((slots.clone(), self.nodes.get(address)?.clone())));
        self.routes.send_modify(|routes| {
            routes.owners = reachable.collect();
            routes.broken_since =
                trouble.as_ref().map(|_| routes.broken_since.unwrap_or_else(Instant::now));
        });
        if let Some(trouble) = trouble {
            self.discovery.try_another_guide();
            return Err(trouble);
        }
        discovered.map_err(|error| OpenError::Unreachable(error.to_string()))
    }

    /// Every new connection is checked, since a store can restart, or fail over, into a worse state.
    async fn visit(
        &self,
        address: Address,
        known: Option<Arc<Node>>,
    ) -> Result<Arc<Node>, OpenError> {
        if let Some(node) = known {
            // A primary that is only slow keeps its connection, and the replies that it owes.
            return match Info::read(&node.link).await {
                Ok(info) if !info.is_primary() => {
                    Err(OpenError::Unreachable(format!("{address} is no longer a primary")))
                }
                Ok(info) => Ok(node.noting(&info)),
                Err(_) => Ok(node),
            };
        }
        let link =
            Arc::new(Link::open(self.endpoint.node(&address)).await.map_err(OpenError::from_fred)?);
        let info = Info::read(&link).await?;
        checks::check(&link, &info, self.endpoint.is_cluster(), self.durability)
            .await
            .map_err(|reason| OpenError::Unfit(format!("{address}: {reason}")))?;

        let (closed, nudge) = (link.closed.clone(), self.nudge.clone());
        tokio::spawn(async move {
            closed.cancelled().await;
            nudge.notify_one();
        });
        let needs_replicas = self.endpoint.is_replicated() && self.durability == Durability::Strict;
        let replicas = needs_replicas
            .then(|| Replicas::new(link.clone(), self.discovery.clone(), address.clone()));
        Ok(Arc::new(Node { address, link, replicas, memory_cap: 0.into(), memory_used: 0.into() })
            .noting(&info))
    }
}

impl Node {
    fn noting(self: Arc<Self>, info: &Info) -> Arc<Self> {
        self.memory_cap.store(info.get("maxmemory").parse().unwrap_or(0), Relaxed);
        self.memory_used.store(info.get("used_memory").parse().unwrap_or(0), Relaxed);
        if let Some(replicas) = &self.replicas {
            replicas.note_online(info.replicas_keeping_up());
        }
        self
    }
}
