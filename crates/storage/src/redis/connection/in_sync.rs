//! The rule for acknowledging a write: every replica that could be promoted has it.

use std::collections::HashSet;

use super::{
    discovery::{Member, Standing},
    info::Follower,
    outage::{Cause, Outage},
};

/// The addresses of the replicas that have acknowledged a write, and not been excused since.
#[derive(Default)]
pub struct InSync(HashSet<String>);

impl InSync {
    /// Whether the primary's stream may be acknowledged up to `offset`. `members` are the replicas
    /// that the voters know of, and `followers` those that are connected to the primary.
    pub fn judge(
        &mut self,
        offset: u64,
        members: &[Member],
        followers: &[Follower],
        needs_a_replica: bool,
    ) -> Result<(), Outage> {
        let has_write = |follower: &Follower| follower.offset.is_some_and(|has| has >= offset);
        let behind = |address: &str, how| {
            Cause::ReplicaBehind.because(format!("its replica {address} {how}"))
        };
        let follower_for = |member: &Member| {
            let is_alias = |address: &str| {
                members.iter().any(|other| other.id == member.id && other.address == address)
            };
            followers.iter().find(|follower| is_alias(&follower.address))
        };
        // Where there is address translation, the primary and the voters have different names for
        // a replica. So a member that has never been recognised may be any of these.
        let (ahead, lagging): (Vec<_>, Vec<_>) = followers
            .iter()
            .filter(|follower| members.iter().all(|member| member.address != follower.address))
            .partition(|follower| has_write(follower) || follower.offset.is_none());
        let unrecognised = |standing| {
            members
                .iter()
                .filter(|one| one.standing == standing && follower_for(one).is_none())
                .count()
        };
        let mut stand_ins = ahead.len().saturating_sub(unrecognised(Standing::Barred));

        for member in members {
            let (address, follower) = (&member.address, follower_for(member));
            let was_in_sync = self.0.contains(address);
            match (member.standing, follower) {
                (Standing::OutOfReach | Standing::Barred, _) => _ = self.0.remove(address),
                (_, Some(follower)) if has_write(follower) => _ = self.0.insert(address.clone()),
                // These two lack earlier writes as well, which waiting would not give them.
                (_, Some(Follower { offset: None, .. })) | (Standing::ActingAsPrimary, None)
                    if !was_in_sync => {}
                (_, Some(_)) => return Err(behind(address, "has not acknowledged the last write")),
                (_, None) if !was_in_sync && stand_ins > 0 => stand_ins -= 1,
                (_, None) => {
                    return Err(behind(address, "is not connected to it, yet could be promoted"));
                }
            }
        }
        if let Some(stranger) = lagging.get(unrecognised(Standing::OutOfReach)) {
            return Err(behind(&stranger.address, "has not acknowledged the last write"));
        }
        if needs_a_replica && !followers.iter().any(has_write) {
            return Err(
                Cause::NoReplica.because("none of its replicas is connected and up to date")
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::{Standing::*, *};

    const WRITE: u64 = 100;
    const HAS_IT: Option<u64> = Some(WRITE);
    const LACKS_IT: Option<u64> = Some(WRITE - 1);
    const COPYING: Option<u64> = None;

    fn judge(
        in_sync: &mut InSync,
        members: &[(&str, Standing)],
        followers: &[(&str, Option<u64>)],
    ) -> Result<(), Cause> {
        let member = |&(name, standing): &(&str, _)| Member {
            id: name[..1].into(),
            address: name.into(),
            standing,
        };
        let follower = |&(name, offset): &(&str, _)| Follower { address: name.into(), offset };
        let (members, followers): (Vec<_>, Vec<_>) =
            (members.iter().map(member).collect(), followers.iter().map(follower).collect());
        in_sync.judge(WRITE, &members, &followers, true).map_err(|outage| outage.cause)
    }

    fn both_in_sync() -> InSync {
        InSync(["a".into(), "b".into()].into())
    }

    #[test]
    fn a_replica_in_sync_is_awaited_until_it_is_excused_whoever_else_has_the_write() {
        let mut random = StdRng::seed_from_u64(1);
        let states = [None, Some(HAS_IT), Some(LACKS_IT), Some(COPYING)];
        let mut acknowledged = 0;
        for _ in 0..5000 {
            let standings = [OutOfReach, Barred, ActingAsPrimary, Eligible];
            let members = ["a", "b"].map(|name| (name, standings[random.random_range(0..4)]));
            let followers: Vec<_> = ["a", "b", "stranger", "tool"]
                .into_iter()
                .filter_map(|name| Some((name, (*states.choose(&mut random)?)?)))
                .collect();
            if judge(&mut both_in_sync(), &members, &followers).is_ok() {
                acknowledged += 1;
                assert!(followers.iter().any(|(_, offset)| *offset == HAS_IT));
                for (name, standing) in members {
                    assert!(standing.is_excused() || followers.contains(&(name, HAS_IT)));
                }
            }
        }
        assert!(acknowledged > 100);
    }

    #[test]
    fn an_excused_replica_is_not_awaited_during_its_copy_but_is_before_and_after() {
        let in_sync = &mut both_in_sync();
        let (away, back) =
            ([("a", Eligible), ("b", OutOfReach)], [("a", Eligible), ("b", Eligible)]);
        let behind = Err(Cause::ReplicaBehind);
        assert_eq!(judge(in_sync, &away, &[("a", HAS_IT), ("b", LACKS_IT)]), Ok(()));
        assert_eq!(judge(in_sync, &back, &[("a", HAS_IT)]), behind);
        assert_eq!(judge(in_sync, &back, &[("a", HAS_IT), ("b", COPYING)]), Ok(()));
        assert_eq!(judge(in_sync, &back, &[("a", HAS_IT), ("b", LACKS_IT)]), behind);
        assert_eq!(judge(in_sync, &back, &[("a", HAS_IT), ("b", HAS_IT)]), Ok(()));
        assert_eq!(judge(in_sync, &back, &[("a", HAS_IT), ("b", COPYING)]), behind);
    }

    #[test]
    fn replicas_under_other_names_are_counted() {
        let judge =
            |members: &[_], followers: &[_]| judge(&mut InSync::default(), members, followers);
        let (both, one) =
            ([("a", Eligible), ("b", Eligible)], [("a", Eligible), ("b", OutOfReach)]);
        assert_eq!(judge(&both, &[("x", HAS_IT), ("y", HAS_IT)]), Ok(()));
        assert_eq!(judge(&both, &[("x", HAS_IT)]), Err(Cause::ReplicaBehind));
        assert_eq!(judge(&one, &[("x", HAS_IT), ("y", LACKS_IT)]), Ok(()));
        let barred = [("a", Eligible), ("b", Barred)];
        assert_eq!(judge(&barred, &[("x", HAS_IT)]), Err(Cause::ReplicaBehind));
        assert_eq!(judge(&barred, &[("x", HAS_IT), ("y", HAS_IT)]), Ok(()));
        assert_eq!(judge(&[("a", Eligible), ("a2", Eligible)], &[("a", HAS_IT)]), Ok(()));
    }

    #[test]
    fn with_no_voters_every_listed_replica_is_awaited() {
        let judge = |followers: &[_]| judge(&mut InSync::default(), &[], followers);
        assert_eq!(judge(&[("x", HAS_IT), ("y", COPYING)]), Ok(()));
        assert_eq!(judge(&[("x", HAS_IT), ("y", LACKS_IT)]), Err(Cause::ReplicaBehind));
        assert_eq!(judge(&[]), Err(Cause::NoReplica));
    }
}
