//! Asks Sentinels, or a Cluster's nodes, which server is the primary for which slots.
//!
//! fred can do this too, but it holds up every shard while one is down, mishandles a slot that is
//! moving, and reconnects underneath a `WAIT`.

use std::{collections::HashMap, ops::RangeInclusive, sync::Arc};

use fred::types::config::{Server, ServerConfig};
use futures_util::future::join_all;
use parking_lot::Mutex;
use usher_domain::{Error, Result};

use super::{
    endpoint::{Address, Endpoint},
    link::Link,
};
use crate::reply::{Reply, unexpected};

const ALL_SLOTS: RangeInclusive<u16> = 0..=16_383;
const REMEMBERED_GUIDES: usize = 64;

pub type Owners = Vec<(RangeInclusive<u16>, Address)>;

pub struct Discovery {
    endpoint: Endpoint,
    /// The servers to ask, the likeliest first: those in the URL, and others that they named.
    guides: Mutex<Vec<Server>>,
    links: Mutex<HashMap<Server, Arc<Link>>>,
}

/// What one Sentinel believes.
struct Opinion {
    epoch: u64,
    primary: Server,
    /// Or about to be.
    is_failing_over: bool,
}

fn failed(error: fred::error::Error) -> Error {
    Error::internal(error.details().to_owned())
}

fn server_at(host: Reply, port: Reply) -> Result<Server> {
    Ok(Server::new(host.parse::<String>()?, port.int()?))
}

fn fields_of(reply: Reply) -> Result<HashMap<String, String>> {
    Ok(reply.rows(|[name, value]| Ok((name.parse()?, value.parse()?)))?.into_iter().collect())
}

impl Discovery {
    pub fn new(endpoint: Endpoint) -> Self {
        let guides = if endpoint.is_replicated() { endpoint.0.server.hosts() } else { Vec::new() };
        Self { endpoint, guides: Mutex::new(guides), links: Mutex::default() }
    }

    pub async fn owners(&self) -> Result<Owners> {
        match &self.endpoint.0.server {
            ServerConfig::Clustered { .. } => self.ask_cluster().await,
            ServerConfig::Sentinel { service_name, .. } => {
                let newest = self
                    .ask_sentinels(service_name)
                    .await?
                    .into_iter()
                    .max_by_key(|opinion| opinion.epoch);
                Ok(newest
                    .map(|opinion| (ALL_SLOTS, Address::At(opinion.primary)))
                    .into_iter()
                    .collect())
            }
            _ => Ok(vec![(ALL_SLOTS, Address::Only)]),
        }
    }

    /// Whether a replica that has stopped acknowledging might have been promoted over this
    /// primary. Sentinel promotes while the old primary still takes writes; a Cluster stops it first.
    pub async fn may_be_replacing(&self, address: &Address) -> bool {
        let ServerConfig::Sentinel { service_name, .. } = &self.endpoint.0.server else {
            return false;
        };
        let doubts = |opinion: &Opinion| {
            opinion.is_failing_over || *address != Address::At(opinion.primary.clone())
        };
        self.ask_sentinels(service_name).await.map_or(true, |opinions| opinions.iter().any(doubts))
    }

    /// The present guide may be the one that is out of date.
    pub fn try_another_guide(&self) {
        let mut guides = self.guides.lock();
        if !guides.is_empty() {
            guides.rotate_left(1);
        }
    }

    async fn ask_cluster(&self) -> Result<Owners> {
        let mut failure = unexpected("a map of slots");
        let guides = self.guides.lock().clone();
        for guide in guides {
            match self.ask_for_slots(&guide).await {
                Ok(owners) => return Ok(owners),
                Err(error) => failure = error,
            }
            self.try_another_guide();
        }
        Err(failure)
    }

    async fn ask_for_slots(&self, guide: &Server) -> Result<Owners> {
        let ranges = self.link(guide).await?.ask("CLUSTER", &["SLOTS"]).await.map_err(failed)?;
        let read_node = |node: Reply| {
            let mut fields = node.list()?.into_iter();
            let (host, port) =
                fields.next().zip(fields.next()).ok_or_else(|| unexpected("a node"))?;
            // A node that does not know its own address leaves it out.
            let host = host.present().map(Reply::parse_optional::<String>).transpose()?.flatten();
            Ok(Server::new(host.unwrap_or_else(|| guide.host.to_string()), port.int()?))
        };
        ranges.rows(|[range]| {
            let mut fields = range.list()?.into_iter();
            let (first, last) =
                fields.next().zip(fields.next()).ok_or_else(|| unexpected("a range"))?;
            let nodes: Vec<_> = fields.map(read_node).collect::<Result<_>>()?;
            nodes.iter().for_each(|node| self.learn_of(node));
            let primary = nodes.into_iter().next().ok_or_else(|| unexpected("a primary"))?;
            Ok((first.int()?..=last.int()?, Address::At(primary)))
        })
    }

    /// Fails unless at least one answers.
    async fn ask_sentinels(&self, name: &str) -> Result<Vec<Opinion>> {
        let guides = self.guides.lock().clone();
        let answers = join_all(guides.iter().map(|guide| self.ask_sentinel(guide, name))).await;
        if answers.iter().any(Result::is_ok) {
            return Ok(answers.into_iter().flatten().collect());
        }
        answers.into_iter().collect()
    }

    async fn ask_sentinel(&self, guide: &Server, name: &str) -> Result<Opinion> {
        let link = self.link(guide).await.map_err(|error| {
            let hint =
                "its own password, if it has one, is sentinelPassword in the URL, percent-encoded";
            Error::internal(format!("the Sentinel at {guide}: {error} ({hint})"))
        })?;
        let ask = async |question| link.ask("SENTINEL", &[question, name]).await.map_err(failed);
        // The epoch is read first, so that an old address is never paired with a new epoch.
        let state = fields_of(ask("MASTER").await?)?;
        let [host, port] = ask("GET-MASTER-ADDR-BY-NAME").await?.fields()?;
        for peer in ask("SENTINELS").await?.rows(|[peer]| fields_of(peer))? {
            if let Some((host, Ok(port))) =
                peer.get("ip").zip(peer.get("port").map(|port| port.parse()))
            {
                self.learn_of(&Server::new(host.as_str(), port));
            }
        }
        Ok(Opinion {
            epoch: state.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0),
            primary: server_at(host, port)?,
            is_failing_over: state.get("flags").is_some_and(|flags| {
                flags.contains("failover_in_progress") || flags.contains("_down")
            }),
        })
    }

    fn learn_of(&self, server: &Server) {
        let mut guides = self.guides.lock();
        if guides.len() < REMEMBERED_GUIDES && !guides.contains(server) {
            guides.push(server.clone());
        }
    }

    async fn link(&self, guide: &Server) -> Result<Arc<Link>> {
        let known = self.links.lock().get(guide).filter(|link| link.is_open()).cloned();
        if let Some(link) = known {
            return Ok(link);
        }
        let link = Arc::new(Link::open(self.endpoint.guide(guide)).await.map_err(failed)?);
        self.links.lock().insert(guide.clone(), link.clone());
        Ok(link)
    }
}
