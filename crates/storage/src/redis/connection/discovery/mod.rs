//! Asks those who elect primaries, the Sentinels or a Cluster's primaries, what they believe.
//!
//! fred can find primaries too, but it holds up every shard while one is down, mishandles a slot
//! that is moving, and reconnects underneath a `WAIT`.

mod cluster;
mod majority;
mod sentinel;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use fred::types::config::{Server, ServerConfig};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

pub use self::majority::{Member, Standing};
use super::{
    endpoint::{Address, Endpoint},
    link::Link,
    outage::{Cause, Outage},
};

pub const ALL_SLOTS: RangeInclusive<u16> = 0..=16_383;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// A voter that has not answered for this long counts as out of reach.
const FRESH_FOR: Duration = Duration::from_secs(3);

pub type Owners = Vec<(RangeInclusive<u16>, Address)>;

/// What one Sentinel, or one node of a Cluster, believes.
#[derive(Default)]
struct View {
    /// Its own id, unless it has no vote.
    voter: Option<String>,
    /// Each failover raises it.
    epoch: u64,
    owners: Owners,
    /// How many voters there are, within reach or not.
    electorate: usize,
    other_voters: Vec<Server>,
    /// Replicas of a Cluster, which are worth asking when the voters are not to be found.
    bystanders: Vec<Server>,
    /// The primaries that it can reach, and is not replacing.
    shards: Vec<Shard>,
}

struct Shard {
    primary: Address,
    /// The primary's `run_id`, if known, since two Sentinels may have two names for it.
    process: Option<String>,
    replicas: Vec<Member>,
}

#[derive(Default)]
struct Report {
    /// The last answer, and when it was asked for.
    view: Option<(View, Instant)>,
    failure: Option<Outage>,
}

impl Report {
    fn fresh_view(&self) -> Option<&View> {
        self.view.as_ref().filter(|(_, at)| at.elapsed() < FRESH_FOR).map(|(view, _)| view)
    }
}

type Reports = BTreeMap<Server, Report>;

pub struct Discovery {
    endpoint: Endpoint,
    reports: watch::Sender<Reports>,
    nudge: Notify,
}

fn fresh_views(reports: &Reports) -> Vec<&View> {
    reports.values().filter_map(Report::fresh_view).collect()
}

/// Failing any fresh view, the last known primaries are still worth trying.
fn newest_view(reports: &Reports) -> Option<&View> {
    let all = || reports.values().filter_map(|report| report.view.as_ref());
    let fresh = fresh_views(reports).into_iter().max_by_key(|view| view.epoch);
    fresh.or_else(|| all().max_by_key(|(_, at)| *at).map(|(view, _)| view))
}

impl Discovery {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, reports: watch::Sender::default(), nudge: Notify::new() }
    }

    /// Asks the voters again now.
    pub fn nudge(&self) {
        self.nudge.notify_waiters();
    }

    /// Polls each voter on its own, so that one which is out of reach delays no other. Calls
    /// `on_report` with the owners of the slots, whenever there is news.
    pub async fn run(self: Arc<Self>, mut on_report: impl FnMut(Result<Owners, Outage>)) {
        if !self.endpoint.has_failover() {
            on_report(Ok(vec![(ALL_SLOTS, Address::Only)]));
            return std::future::pending().await;
        }
        let (mut pollers, mut changes) = (BTreeMap::new(), self.reports.subscribe());
        loop {
            let wanted = self.servers_to_poll();
            pollers.retain(|server, _| wanted.contains(server));
            self.reports.send_if_modified(|reports| {
                reports.retain(|server, _| wanted.contains(server));
                for server in wanted {
                    reports.entry(server.clone()).or_default();
                    pollers.entry(server.clone()).or_insert_with(|| {
                        AbortOnDropHandle::new(tokio::spawn(self.clone().poll(server)))
                    });
                }
                false
            });
            on_report(self.owners());
            let _ = changes.changed().await;
        }
    }

    /// Whether every server that is polled has answered or failed at least once.
    pub fn has_heard_from_all(&self) -> bool {
        let reports = self.reports.borrow();
        reports.values().all(|report| report.view.is_some() || report.failure.is_some())
    }

    /// Fails unless most voters, if there are any, stand by the primary.
    pub fn check_backing(&self, primary: &Address, process: &str) -> Result<(), Outage> {
        if !self.endpoint.has_failover() {
            return Ok(());
        }
        majority::backers(&fresh_views(&self.reports.borrow()), primary, process).map(drop)
    }

    /// The replicas of a primary, as the majority that would replace it sees them. A plain address
    /// has no voters, and so none.
    pub fn replicas_of(&self, primary: &Address, process: &str) -> Result<Vec<Member>, Outage> {
        if !self.endpoint.has_failover() {
            return Ok(Vec::new());
        }
        majority::replicas_of(&fresh_views(&self.reports.borrow()), primary, process)
    }

    fn owners(&self) -> Result<Owners, Outage> {
        let reports = self.reports.borrow();
        newest_view(&reports).map(|view| view.owners.clone()).ok_or_else(|| {
            let failure = reports.values().find_map(|report| report.failure.clone());
            failure.unwrap_or_else(|| Cause::Starting.because("finding the primaries"))
        })
    }

    fn servers_to_poll(&self) -> BTreeSet<Server> {
        let reports = self.reports.borrow();
        let mut servers = BTreeSet::from_iter(self.endpoint.config.server.hosts());
        let views = fresh_views(&reports);
        servers.extend(views.iter().flat_map(|view| view.other_voters.iter().cloned()));
        // No voter is given up while it answers, and no server at all while they are too few.
        let are_too_few = !majority::is_among(&views);
        let is_kept = |report: &Report| {
            are_too_few || report.fresh_view().is_some_and(|view| view.voter.is_some())
        };
        servers.extend(
            reports.iter().filter(|(_, report)| is_kept(report)).map(|(server, _)| server.clone()),
        );
        if are_too_few && let Some(newest) = newest_view(&reports) {
            servers.extend(newest.bystanders.iter().cloned());
        }
        servers
    }

    async fn poll(self: Arc<Self>, server: Server) {
        let mut link = None;
        loop {
            let outcome = self.ask(&server, &mut link).await;
            self.reports.send_modify(|reports| {
                let Some(report) = reports.get_mut(&server) else { return };
                match outcome {
                    Ok(view) => *report = Report { view: Some(view), failure: None },
                    Err(outage) => report.failure = Some(outage.about(self.describe(&server))),
                }
            });
            sleep(SHORTEST_INTERVAL).await;
            let _ = timeout(POLL_INTERVAL - SHORTEST_INTERVAL, self.nudge.notified()).await;
        }
    }

    /// A link is kept only while it answers.
    async fn ask(
        &self,
        server: &Server,
        kept: &mut Option<Link>,
    ) -> Result<(View, Instant), Outage> {
        let link = match kept.take().filter(Link::is_open) {
            Some(link) => link,
            None => Link::open(self.endpoint.voter(server)).await?,
        };
        let asked_at = Instant::now();
        let view = match &self.endpoint.config.server {
            ServerConfig::Sentinel { service_name, .. } => {
                sentinel::ask(&link, service_name).await?
            }
            _ => cluster::ask(&link, server).await?,
        };
        *kept = Some(link);
        Ok((view, asked_at))
    }

    fn describe(&self, server: &Server) -> String {
        match self.endpoint.is_cluster() {
            true => Address::At(server.clone()).to_string(),
            false => format!(
                "the Sentinel at {server} (its own password, if it has one, is sentinelPassword \
                 in the URL, percent-encoded)"
            ),
        }
    }
}
