//! Searches a history for broken promises.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::history::{Delivery, History, Key, Outcome, Tenure, body_of, key_of};

/// Only the kinds that were found, and how often.
pub type Anomalies = BTreeMap<&'static str, usize>;

pub fn judge(history: &History, seats: usize) -> Anomalies {
    // A routed message is another one in each queue. Any other is the same wherever it moves.
    let route_of = |(stream, _): Key| history.routes.get(&stream).copied();
    let mut by_key: HashMap<(Key, &str), Vec<&Delivery>> = HashMap::new();
    let mut found = Anomalies::new();
    let mut count = |kind, times: usize| *found.entry(kind).or_default() += times;
    for delivery in &history.deliveries {
        match key_of(&delivery.body) {
            Some(key) if body_of(key) != delivery.body => count("corrupted", 1),
            Some(key) if history.sends.get(&key) == Some(&Outcome::Purged) => {
                count("delivered after purge", 1)
            }
            Some(key) if history.sends.get(&key).is_some_and(|sent| *sent != Outcome::Refused) => {
                let queue = if route_of(key).is_some() { &delivery.queue[..] } else { "" };
                by_key.entry((key, queue)).or_default().push(delivery);
            }
            _ => count("invented", 1),
        }
    }
    // The final drain deletes all that it finds, so every stored message must have met a delete.
    let met_a_delete =
        |copy: &(Key, &str)| by_key.get(copy).into_iter().flatten().any(|one| may_be_deleted(one));
    let acknowledged = history.sends.iter().filter(|(_, sent)| **sent == Outcome::Acknowledged);
    let copies = acknowledged
        .flat_map(|(key, _)| route_of(*key).unwrap_or(&[""]).iter().map(|queue| (*key, *queue)));
    let lost: BTreeSet<_> = copies.filter(|copy| !met_a_delete(copy)).collect();
    if let Some(ends) = lost.first().zip(lost.last()) {
        println!("\nthe first and last that were lost, as ((actor, position), queue): {ends:?}");
    }
    count("lost", lost.len());
    count("completed twice", history.changed_replies);

    for (&((stream, position), queue), deliveries) in &by_key {
        count(
            "enqueued twice",
            deliveries.iter().any(|other| other.message_id != deliveries[0].message_id).into(),
        );
        for (n, one) in deliveries.iter().enumerate() {
            let others = || {
                deliveries
                    .iter()
                    .enumerate()
                    .filter(move |(m, other)| *m != n && other.queue == one.queue)
            };
            let was_deleted = |other: &Delivery| {
                other.delete.is_some_and(|(outcome, span)| {
                    outcome == Outcome::Acknowledged && span.answered < one.received.asked
                })
            };
            count("delivered after delete", others().any(|(_, other)| was_deleted(other)).into());
            let was_held = |other: &Delivery| {
                (other.received.answered..other.held_until).contains(&one.received.answered)
            };
            count(
                "held by two",
                others()
                    .any(|(_, other)| was_held(other) && one.received.answered < one.held_until)
                    .into(),
            );

            if one.queue.ends_with(".fifo") && position > 0 {
                let makes_way = |earlier: &&Delivery| {
                    earlier.received.asked == one.received.asked
                        && std::ptr::from_ref(*earlier) < std::ptr::from_ref(*one)
                        || earlier.delete.is_some_and(|(_, span)| {
                            may_be_deleted(earlier) && span.asked < one.received.answered
                        })
                };
                count(
                    "out of FIFO order",
                    (!by_key
                        .get(&((stream, position - 1), queue))
                        .into_iter()
                        .flatten()
                        .any(makes_way))
                    .into(),
                );
            }
        }
    }

    let mut holds: Vec<_> =
        history.holds.iter().filter(|hold| hold.from < hold.until).copied().collect();
    holds.sort_by_key(|hold| hold.from);
    count("lock overlap", excess(&holds, 1));
    count(
        "fencing token out of order",
        holds.windows(2).filter(|pair| pair[0].fence >= pair[1].fence).count(),
    );

    let seated: Vec<_> = history.visits.iter().filter_map(|visit| visit.seat).collect();
    count("room over capacity", excess(&seated, seats));
    count("room place lost", history.visits.len() - seated.len());
    for waiter in history.visits.iter().filter(|visit| visit.last_waiting.is_some()) {
        let overtakes = |other: &&crate::history::Visit| {
            other.joined.asked > waiter.joined.answered
                && other.seat.is_some_and(|seat| Some(seat.from) < waiter.last_waiting)
        };
        count("room out of order", history.visits.iter().filter(overtakes).count());
    }
    found.retain(|_, times| *times > 0);
    found
}

fn may_be_deleted(delivery: &Delivery) -> bool {
    delivery.delete.is_some_and(|(outcome, _)| outcome != Outcome::Refused)
}

/// How many tenures began while `capacity` others were under way.
fn excess(tenures: &[Tenure], capacity: usize) -> usize {
    let mut changes: Vec<_> =
        tenures.iter().flat_map(|tenure| [(tenure.from, 1), (tenure.until, -1)]).collect();
    changes.sort_unstable();
    let mut inside = 0;
    changes
        .into_iter()
        .filter(|(_, change)| (inside += change, *change > 0 && inside > capacity as i64).1)
        .count()
}

mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::history::{Span, Visit};

    #[test]
    fn each_kind_of_anomaly_is_found() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let span =
            |second| Span { asked: at(second), answered: at(second) + Duration::from_millis(1) };
        let delivery = |key, second| Delivery {
            queue: "q.fifo".into(),
            body: body_of(key),
            message_id: format!("{key:?}"),
            received: span(second),
            held_until: at(second + 2),
            delete: Some((Outcome::Acknowledged, span(second + 2))),
        };
        let tenure = |from, until, fence| Tenure { from: at(from), until: at(until), fence };
        let visit = |joined, waited, seated| Visit {
            joined: span(joined),
            last_waiting: Some(at(waited)),
            seat: Some(tenure(seated, seated + 2, 0)),
        };
        let sound = || History {
            sends: [(0, 0), (0, 1)].map(|key| (key, Outcome::Acknowledged)).into(),
            deliveries: vec![delivery((0, 0), 10), delivery((0, 1), 20)],
            holds: vec![tenure(0, 2, 1), tenure(2, 4, 2)],
            visits: vec![visit(0, 2, 3), visit(1, 5, 6)],
            ..History::default()
        };
        assert_eq!(judge(&sound(), 1), Anomalies::new());

        let faults: [(&str, &dyn Fn(&mut History)); 15] = [
            ("completed twice", &|h| h.changed_replies = 1),
            ("lost", &|h| {
                h.routes.insert(0, &["q.fifo", "other"]);
                h.deliveries.push(Delivery { queue: "other".into(), ..delivery((0, 0), 10) })
            }),
            ("lost", &|h| h.deliveries[1].delete = None),
            ("invented", &|h| _ = h.sends.insert((0, 1), Outcome::Refused)),
            ("delivered after purge", &|h| _ = h.sends.insert((0, 1), Outcome::Purged)),
            ("corrupted", &|h| {
                h.deliveries.push(Delivery { body: "0:1:x".into(), ..delivery((0, 1), 30) })
            }),
            ("enqueued twice", &|h| {
                h.deliveries.push(Delivery {
                    message_id: "new".into(),
                    delete: None,
                    ..delivery((0, 1), 15)
                })
            }),
            ("delivered after delete", &|h| h.deliveries.push(delivery((0, 1), 30))),
            ("held by two", &|h| h.deliveries.push(delivery((0, 1), 21))),
            ("out of FIFO order", &|h| h.deliveries[1] = delivery((0, 1), 11)),
            ("lock overlap", &|h| h.holds[1].from = at(1)),
            ("fencing token out of order", &|h| h.holds[1].fence = 1),
            ("room over capacity", &|h| h.visits[1] = visit(1, 2, 4)),
            ("room place lost", &|h| h.visits[1].seat = None),
            ("room out of order", &|h| h.visits[0] = visit(0, 9, 10)),
        ];
        for (kind, spoil) in faults {
            let mut history = sound();
            spoil(&mut history);
            assert_eq!(judge(&history, 1), [(kind, 1)].into());
        }
    }
}
