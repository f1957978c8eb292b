//! Reads one Sentinel's view.

use std::collections::HashMap;

use fred::types::config::Server;

use super::{ALL_SLOTS, Member, Shard, Standing, View};
use crate::redis::connection::{endpoint::Address, link::Link, outage::Outage};

/// Sentinel's own rules: it promotes no replica that has been silent for this long, or that has
/// been without its primary for this many times `down-after-milliseconds`.
const LONGEST_SILENCE_MS: u64 = 5000;
const LONGEST_DISCONNECTION: u64 = 10;

/// A primary, a replica or another Sentinel, as this one describes it.
struct Instance(HashMap<String, String>);

impl Instance {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn number(&self, name: &str) -> u64 {
        self.get(name).parse().unwrap_or(0)
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.get("flags").split(',').any(|has| has == flag)
    }

    fn server(&self) -> Server {
        Server::new(self.get("ip"), self.get("port").parse().unwrap_or(0))
    }

    /// Empty until the instance has answered this Sentinel.
    fn process(&self) -> Option<String> {
        Some(self.get("runid").to_owned()).filter(|id| !id.is_empty())
    }

    /// The flag `disconnected` is no excuse: promoting a replica cuts every Sentinel off from it.
    fn as_replica(&self) -> Option<Member> {
        let longest_disconnection = LONGEST_DISCONNECTION * self.number("down-after-milliseconds");
        let standing = if self.has_flag("s_down")
            || self.number("last-ok-ping-reply") > LONGEST_SILENCE_MS
            || self.number("master-link-down-time") > longest_disconnection
        {
            Standing::OutOfReach
        } else if self.get("slave-priority") == "0" {
            Standing::Barred
        } else if self.process().is_none() {
            return None;
        } else if self.get("role-reported") == "master" {
            Standing::ActingAsPrimary
        } else {
            Standing::Eligible
        };
        let address = format!("{}:{}", self.get("ip"), self.get("port"));
        Some(Member { id: self.process().unwrap_or_else(|| address.clone()), address, standing })
    }
}

pub async fn ask(link: &Link, name: &str) -> Result<View, Outage> {
    let ask = async |question| link.ask("SENTINEL", &[question, name]).await;
    // The epoch is read before the address, so an old address is never paired with a new epoch.
    let (id, primary, replicas, peers, address) = tokio::try_join!(
        biased;
        link.ask("SENTINEL", &["MYID"]),
        ask("MASTER"),
        ask("REPLICAS"),
        ask("SENTINELS"),
        ask("GET-MASTER-ADDR-BY-NAME"),
    )?;
    let primary = Instance(primary.text_map()?);
    let [replicas, peers] =
        [replicas, peers].map(|list| list.rows(|[fields]| fields.text_map().map(Instance)));
    let (replicas, peers, [host, port]) = (replicas?, peers?, address.fields()?);
    let owner = Server::new(host.parse::<String>()?, port.int()?);

    let is_sound = owner == primary.server()
        && !primary.has_flag("s_down")
        && !primary.has_flag("failover_in_progress");
    let shard = is_sound.then(|| Shard {
        primary: Address::At(primary.server()),
        process: primary.process(),
        replicas: replicas.iter().filter_map(Instance::as_replica).collect(),
    });
    Ok(View {
        voter: Some(id.parse()?),
        epoch: primary.number("config-epoch"),
        owners: vec![(ALL_SLOTS, Address::At(owner))],
        electorate: peers.len() + 1,
        other_voters: peers.iter().map(Instance::server).collect(),
        bystanders: Vec::new(),
        shards: shard.into_iter().collect(),
    })
}
