//! Reads one Cluster node's view. `CLUSTER SLOTS` has the addresses that clients should use, and
//! `CLUSTER NODES` has who can be reached.

use std::collections::HashMap;

use fred::types::config::Server;
use usher_domain::Result;

use super::{Member, Shard, Standing, View};
use crate::redis::{
    connection::{endpoint::Address, link::Link, outage::Outage},
    reply::{Reply, unexpected},
};

/// A line of `CLUSTER NODES`.
struct Node<'a> {
    id: &'a str,
    address: &'a str,
    flags: &'a str,
    primary_id: &'a str,
    epoch: u64,
    has_slots: bool,
}

impl<'a> Node<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let fields: Vec<_> = line.split(' ').collect();
        let [id, address, flags, primary_id, _, _, epoch, _, ref slots @ ..] = fields[..] else {
            return None;
        };
        // One that is only being imported is in brackets.
        let has_slots = slots.iter().any(|range| !range.starts_with('['));
        let (address, epoch) = (address.split('@').next()?, epoch.parse().ok()?);
        Some(Self { id, address, flags, primary_id, epoch, has_slots })
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(',').any(|has| has == flag)
    }

    fn is_out_of_reach(&self) -> bool {
        ["fail", "fail?", "noaddr"].iter().any(|flag| self.has_flag(flag))
    }

    fn as_replica(&self) -> Member {
        let standing = match (self.is_out_of_reach(), self.has_flag("nofailover")) {
            (true, _) => Standing::OutOfReach,
            (_, true) => Standing::Barred,
            _ => Standing::Eligible,
        };
        Member { id: self.id.to_owned(), address: self.address.to_owned(), standing }
    }
}

pub async fn ask(link: &Link, asked: &Server) -> Result<View, Outage> {
    // The epoch is read before the owners, so an old owner is never paired with a new epoch.
    let (nodes, slots) =
        tokio::try_join!(biased; link.ask("CLUSTER", &["NODES"]), link.ask("CLUSTER", &["SLOTS"]))?;
    let (mut view, mut primaries) = (View::default(), HashMap::new());
    for range in slots.list()? {
        let mut fields = range.list()?.into_iter();
        let (first, last) =
            fields.next().zip(fields.next()).ok_or_else(|| unexpected("a range"))?;
        let mut nodes = fields.map(|node| read_node(node, asked));
        let (id, primary) = nodes.next().ok_or_else(|| unexpected("a primary"))??;
        view.owners.push((first.int()?..=last.int()?, Address::At(primary.clone())));
        if primaries.insert(id, primary).is_none() {
            view.bystanders.extend(nodes.flatten().map(|(_, replica)| replica));
        }
    }

    let text: String = nodes.parse()?;
    let nodes: Vec<_> = text.lines().filter_map(Node::parse).collect();
    for voter in nodes.iter().filter(|node| node.has_slots) {
        view.electorate += 1;
        view.epoch = view.epoch.max(voter.epoch);
        if voter.has_flag("myself") {
            view.voter = Some(voter.id.to_owned());
        }
        if let Some(server) = primaries.get(voter.id).filter(|_| !voter.is_out_of_reach()) {
            let replicas = nodes.iter().filter(|node| node.primary_id == voter.id);
            view.shards.push(Shard {
                primary: Address::At(server.clone()),
                process: None,
                replicas: replicas.map(Node::as_replica).collect(),
            });
        }
    }
    view.other_voters = primaries.into_values().collect();
    Ok(view)
}

/// A node's id and address.
fn read_node(node: Reply, asked: &Server) -> Result<(String, Server)> {
    let mut fields = node.list()?.into_iter();
    let mut next = || fields.next().ok_or_else(|| unexpected("a node"));
    let (host, port, id) = (next()?, next()?, next()?);
    // A node that does not know its own address leaves it out.
    let host = host.present().map(Reply::parse_optional::<String>).transpose()?.flatten();
    Ok((id.parse()?, Server::new(host.unwrap_or_else(|| asked.host.to_string()), port.int()?)))
}
