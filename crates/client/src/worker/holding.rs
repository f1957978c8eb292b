//! The messages that a worker holds: which may begin, and whose leases need extending. It does no I/O.

use std::collections::{BTreeMap, HashSet, VecDeque};

use tokio::time::Instant;

use crate::Message;

/// Names one delivery. They rise in the order of arrival.
pub type Ticket = u64;

struct Lease {
    receipt: String,
    /// On a FIFO queue, its group.
    line: Option<String>,
    /// `None` once the server has said that it is over.
    ends_at: Option<Instant>,
}

#[derive(Default)]
pub struct Holding {
    leases: BTreeMap<Ticket, Lease>,
    /// The messages of `leases` that have not begun.
    waiting: VecDeque<(Ticket, Message)>,
    /// The FIFO groups that have a message running.
    busy: HashSet<String>,
    last_ticket: Ticket,
}

impl Holding {
    pub fn len(&self) -> usize {
        self.leases.len()
    }

    /// How many wait for another of their FIFO group.
    pub fn count_behind_others(&self) -> usize {
        let mut lines = HashSet::new();
        self.leases
            .values()
            .flat_map(|lease| &lease.line)
            .filter(|line| !lines.insert(*line))
            .count()
    }

    pub fn add(&mut self, message: Message, is_fifo: bool, ends_at: Instant) {
        self.last_ticket += 1;
        let (receipt, line) =
            (message.receipt_handle.clone(), message.group_id.clone().filter(|_| is_fifo));
        self.leases.insert(self.last_ticket, Lease { receipt, line, ends_at: Some(ends_at) });
        self.waiting.push_back((self.last_ticket, message));
    }

    /// The oldest message that may begin. One whose lease has run out may be another worker's by now, so
    /// it waits for an extension to settle that.
    pub fn begin(&mut self, now: Instant) -> Option<(Ticket, Message)> {
        let mut passed_over = HashSet::new();
        let position = self.waiting.iter().position(|(ticket, _)| {
            let Lease { line, ends_at, .. } = &self.leases[ticket];
            let has_turn = line
                .as_ref()
                .is_none_or(|line| !self.busy.contains(line) && passed_over.insert(line));
            has_turn && ends_at.is_some_and(|end| now < end)
        })?;
        let (ticket, message) = self.waiting.remove(position)?;
        self.busy.extend(self.leases[&ticket].line.clone());
        Some((ticket, message))
    }

    /// For a message that was begun. Gives its receipt, and the receipts to release: the messages behind
    /// one that has failed must not overtake it.
    pub fn end(&mut self, ticket: Ticket, has_failed: bool) -> Option<(String, Vec<String>)> {
        let Lease { receipt, line, .. } = self.leases.remove(&ticket)?;
        let Some(line) = line else { return Some((receipt, Vec::new())) };
        self.busy.remove(&line);
        Some((
            receipt,
            if has_failed {
                self.give_up(|_, lease| lease.line.as_ref() == Some(&line))
            } else {
                Vec::new()
            },
        ))
    }

    /// The tickets and receipts of the leases that end before `time`.
    pub fn ending_before(&self, time: Instant) -> Vec<(Ticket, String)> {
        let due =
            self.leases.iter().filter(|(_, lease)| lease.ends_at.is_some_and(|end| end < time));
        due.map(|(ticket, lease)| (*ticket, lease.receipt.clone())).collect()
    }

    pub fn extend(&mut self, ticket: Ticket, ends_at: Instant) {
        if let Some(Lease { ends_at: Some(end), .. }) = self.leases.get_mut(&ticket) {
            *end = ends_at.max(*end);
        }
    }

    /// The message will not begin, nor those behind it in its group, whose receipts this gives. `None` if it
    /// is no longer held anyway.
    pub fn lose(&mut self, lost: Ticket) -> Option<Vec<String>> {
        let lease = self.leases.get_mut(&lost).filter(|lease| lease.ends_at.is_some())?;
        lease.ends_at = None;
        let line = lease.line.clone();
        Some(self.give_up(|ticket, lease| {
            ticket == lost || (ticket > lost && line.is_some() && lease.line == line)
        }))
    }

    /// Gives the receipts of all that have not begun.
    pub fn give_up_waiting(&mut self) -> Vec<String> {
        self.give_up(|_, _| true)
    }

    fn give_up(&mut self, is_chosen: impl Fn(Ticket, &Lease) -> bool) -> Vec<String> {
        let mut receipts = Vec::new();
        self.waiting.retain(|(ticket, _)| {
            let stays = !is_chosen(*ticket, &self.leases[ticket]);
            if !stays
                && let Some(Lease { receipt, ends_at: Some(_), .. }) = self.leases.remove(ticket)
            {
                receipts.push(receipt);
            }
            stays
        });
        receipts
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[derive(Debug, Clone, Copy, PartialEq)]
    enum Fate {
        Waiting,
        Running,
        Succeeded,
        Over,
    }

    /// Each receive brings a new group. The nth message to come has the ticket n, and n as its receipt.
    #[test]
    fn a_message_begins_only_under_a_lease_and_after_all_before_it_in_its_group_succeeded() {
        let (mut random, mut now) = (StdRng::seed_from_u64(1), Instant::now());
        let (mut holding, lease) = (Holding::default(), Duration::from_secs(30));
        let (mut fates, mut groups, mut ends) = (vec![Fate::Over], vec![0], vec![now]);
        for step in 1..5000 {
            let ticket = random.random_range(fates.len().saturating_sub(12)..fates.len());
            let mut released = Vec::new();
            match random.random_range(0..12) {
                0 => {
                    for _ in 0..random.random_range(1..5) {
                        let (receipt_handle, group_id) =
                            (fates.len().to_string(), Some(step.to_string()));
                        holding.add(
                            Message { receipt_handle, group_id, ..Message::default() },
                            true,
                            now + lease,
                        );
                        fates.push(Fate::Waiting);
                        groups.push(step);
                        ends.push(now + lease);
                    }
                }
                1..4 => {
                    if let Some((begun, _)) = holding.begin(now) {
                        let at = begun as usize;
                        assert!(fates[at] == Fate::Waiting && now < ends[at]);
                        assert!(groups[at - 1] != groups[at] || fates[at - 1] == Fate::Succeeded);
                        fates[at] = Fate::Running;
                    }
                }
                4..9 if fates[ticket] == Fate::Running => {
                    let has_failed = random.random_bool(0.2);
                    released = holding.end(ticket as u64, has_failed).unwrap().1;
                    fates[ticket] = if has_failed { Fate::Over } else { Fate::Succeeded };
                }
                9 => {
                    holding.extend(ticket as u64, now + lease);
                    ends[ticket] = now + lease;
                }
                10 if random.random_bool(0.3) => {
                    released = holding.lose(ticket as u64).unwrap_or_default();
                    if fates[ticket] == Fate::Waiting {
                        fates[ticket] = Fate::Over;
                    }
                }
                _ => now += Duration::from_secs(1),
            }
            for receipt in released {
                let fate =
                    std::mem::replace(&mut fates[receipt.parse::<usize>().unwrap()], Fate::Over);
                assert_eq!(fate, Fate::Waiting);
            }
            let held = fates.iter().filter(|fate| [Fate::Waiting, Fate::Running].contains(fate));
            assert_eq!(holding.len(), held.count());
        }
        assert!(fates.iter().filter(|fate| **fate == Fate::Succeeded).count() > 100);
    }
}
