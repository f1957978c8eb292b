//! Counts the voters' views. A failover needs a majority of them, and any two majorities share a
//! voter, so a majority that stands by a primary knows of every replica that could replace it.

use std::collections::BTreeMap;

use super::{Shard, View};
use crate::redis::connection::{
    endpoint::Address,
    outage::{Cause, Outage},
};

/// A replica that the voters know of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// The same under each of its addresses.
    pub id: String,
    pub address: String,
    pub standing: Standing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    OutOfReach,
    /// Set never to be promoted.
    Barred,
    /// Just promoted, or else a former primary that has not yet been told to follow.
    ActingAsPrimary,
    Eligible,
}

impl Standing {
    pub fn is_excused(self) -> bool {
        self <= Self::Barred
    }
}

/// One voter may be polled under two addresses.
fn by_voter<'a>(views: &[&'a View]) -> BTreeMap<&'a str, &'a View> {
    views.iter().filter_map(|view| Some((view.voter.as_deref()?, *view))).collect()
}

fn electorate(views: &[&View]) -> usize {
    views.iter().map(|view| view.electorate).max().unwrap_or(0)
}

fn majority(views: &[&View]) -> usize {
    electorate(views) / 2 + 1
}

pub(super) fn is_among(views: &[&View]) -> bool {
    by_voter(views).len() >= majority(views)
}

/// The primary's shard as each voter that stands by it sees it. Fails unless most do.
pub(super) fn backers<'a>(
    views: &[&'a View],
    primary: &Address,
    process: &str,
) -> Result<Vec<&'a Shard>, Outage> {
    let (voters, electorate, majority) = (by_voter(views), electorate(views), majority(views));
    if voters.len() < majority {
        let count = voters.len();
        return Err(Cause::NoMajority.because(match count {
            0 => "none of the Sentinels or Cluster primaries that vote on it answers".to_owned(),
            _ => format!(
                "only {count} of the {electorate} Sentinels or Cluster primaries that vote on it answer"
            ),
        }));
    }
    let is_its =
        |shard: &&Shard| shard.primary == *primary || shard.process.as_deref() == Some(process);
    let shards: Vec<_> =
        voters.into_values().filter_map(|view| view.shards.iter().find(is_its)).collect();
    if shards.len() < majority {
        return Err(Cause::Moving.because(format!(
            "only {} of {electorate} voters can reach it and take it for the primary",
            shards.len()
        )));
    }
    Ok(shards)
}

pub(super) fn replicas_of(
    views: &[&View],
    primary: &Address,
    process: &str,
) -> Result<Vec<Member>, Outage> {
    let (shards, majority) = (backers(views, primary, process)?, majority(views));
    let mut opinions: BTreeMap<&str, Vec<&Member>> = BTreeMap::new();
    for member in shards.iter().flat_map(|shard| &shard.replicas) {
        opinions.entry(&member.address).or_default().push(member);
    }
    // The best standing that any voter gives it, unless a majority excuses it.
    let verdict = |mut opinions: Vec<&Member>| {
        if opinions.iter().filter(|one| one.standing.is_excused()).count() >= majority {
            opinions.retain(|one| one.standing.is_excused());
        }
        opinions.into_iter().max_by_key(|one| one.standing).cloned()
    };
    Ok(opinions.into_values().filter_map(verdict).collect())
}

#[cfg(test)]
mod tests {
    use super::{Standing::*, *};

    /// One of three voters. With a standing for the replica, it stands by the primary.
    fn view(voter: &str, standing: Option<Standing>) -> View {
        let shard = |standing| Shard {
            primary: Address::Only,
            process: None,
            replicas: vec![Member { id: "b".into(), address: "b:1".into(), standing }],
        };
        let shards = standing.map(shard).into_iter().collect();
        View { voter: Some(voter.into()), electorate: 3, shards, ..View::default() }
    }

    fn verdict(views: &[(&str, Option<Standing>)]) -> Result<Standing, Cause> {
        let views: Vec<_> = views.iter().map(|(voter, standing)| view(voter, *standing)).collect();
        let members = replicas_of(&Vec::from_iter(&views), &Address::Only, "process");
        members.map(|members| members[0].standing).map_err(|outage| outage.cause)
    }

    #[test]
    fn only_a_majority_can_excuse_a_replica() {
        let (down, up) = (Some(OutOfReach), Some(Eligible));
        assert_eq!(verdict(&[("1", down), ("2", down)]), Ok(OutOfReach));
        assert_eq!(verdict(&[("1", down), ("2", down), ("3", up)]), Ok(OutOfReach));
        assert_eq!(verdict(&[("1", down), ("2", up)]), Ok(Eligible));
        assert_eq!(verdict(&[("1", down), ("2", up), ("3", up)]), Ok(Eligible));
    }

    #[test]
    fn a_primary_needs_a_majority_of_distinct_voters_behind_it() {
        let up = Some(Eligible);
        assert_eq!(verdict(&[]), Err(Cause::NoMajority));
        assert_eq!(verdict(&[("1", up)]), Err(Cause::NoMajority));
        assert_eq!(verdict(&[("1", up), ("1", up)]), Err(Cause::NoMajority));
        assert_eq!(verdict(&[("1", up), ("2", None), ("3", None)]), Err(Cause::Moving));
    }
}
