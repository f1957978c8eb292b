//! How long a visitor will wait: the longer of the times that the rate and the seats allow.

use super::{Mode, RoomSettings};

const ASSUMED_STAYS: u64 = 2;

/// What a room has measured. A seat is a session, or a turn that is yet to be claimed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Turnover {
    /// Since the line formed, or in the last ten minutes.
    pub admissions_per_hour: u64,
    pub taken: Seats,
    /// Those of long ago count for less.
    pub freed: Seats,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Seats {
    pub count: u64,
    /// For how long they have been held, in all.
    pub millis: u64,
}

impl Seats {
    fn mean_seconds(self) -> f64 {
        self.millis as f64 / 1000.0 / self.count.max(1) as f64
    }
}

impl Turnover {
    /// `None` if nothing can be said.
    pub fn wait_seconds(&self, settings: &RoomSettings, ahead: u64) -> Option<u64> {
        let per_hour =
            self.admissions_per_hour.max(60 * u64::from(settings.admit_per_minute.get()));
        (settings.mode != Mode::Paused && per_hour > 0).then(|| {
            ((ahead + 1) * 3600)
                .div_ceil(per_hour)
                .max(self.wait_for_a_seat(settings, ahead) as u64)
        })
    }

    fn wait_for_a_seat(&self, settings: &RoomSettings, ahead: u64) -> f64 {
        let Some(seats) = settings.max_active.map(|seats| u64::from(seats.get())) else {
            return 0.0;
        };
        let Some(to_be_freed) = (self.taken.count + ahead).checked_sub(seats) else { return 0.0 };
        let (stay, rounds, in_round) =
            (self.stay_seconds(settings), to_be_freed / seats, to_be_freed % seats + 1);
        // Seats that were taken together are freed together, so after an opening the line moves in waves. One
        // that is overdue may still be held for a while.
        let mean_left = (stay - self.taken.mean_seconds()).max(stay / 8.0);
        let (first, last) = ((2.0 * mean_left - stay).max(0.0), (2.0 * mean_left).min(stay));
        rounds as f64 * stay + first + (last - first) * in_round as f64 / seats as f64
    }

    /// How long a seat is held, on average.
    fn stay_seconds(&self, settings: &RoomSettings) -> f64 {
        let (idle, age) = (f64::from(settings.session_seconds.get()), self.taken.mean_seconds());
        // The shortest stays end first, so those that have ended give a floor. It is a ceiling to share the
        // time of all seats among them, as if the rest were as far from ending as when they began. That
        // at first counts some stays of `sessionSeconds` too, so that a few brief ones do not decide it.
        let assumed = (ASSUMED_STAYS + self.taken.count / 10).saturating_sub(self.freed.count / 2);
        let millis = self.freed.millis + self.taken.millis + assumed * idle as u64 * 1000;
        let ceiling = Seats { count: self.freed.count + assumed, millis }.mean_seconds();
        let guess = if age > idle { 2.0 * age } else { idle };
        let stay = guess.min(ceiling).max(self.freed.mean_seconds());
        stay.min(settings.max_session_seconds.map_or(f64::MAX, |seconds| seconds.get().into()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;

    type Stay = fn(&mut StdRng) -> f64;

    fn exponential(random: &mut StdRng, mean: f64) -> f64 {
        -mean * (1.0 - random.random::<f64>()).ln()
    }

    /// Runs a sale a second at a time. Gives, for each visitor who waited, what they were told and what
    /// was true, every 20 seconds from their arrival.
    fn sale(
        seats: u64,
        per_minute: u64,
        arrivals_per_second: u64,
        stay: Stay,
    ) -> Vec<Vec<(u64, u64)>> {
        let settings =
            serde_json::from_value(json!({"maxActive": seats, "admitPerMinute": per_minute}))
                .unwrap();
        let mut random = StdRng::seed_from_u64(seats + per_minute);
        let (mut line, mut inside, mut freed) =
            (VecDeque::new(), Vec::<(u64, u64)>::new(), Seats::default());
        let (mut to_come, mut allowance, mut waits) = (12 * seats, 0, Vec::new());
        for now in 0.. {
            for (began, _) in inside.extract_if(.., |(_, ends)| *ends <= now) {
                freed =
                    Seats { count: freed.count + 1, millis: freed.millis + (now - began) * 1000 };
            }
            let arrivals = arrivals_per_second.min(to_come);
            line.extend((0..arrivals).map(|_| (now, Vec::new())));
            to_come -= arrivals;
            allowance = if now % 10 == 0 { per_minute / 6 } else { allowance };
            while allowance > 0
                && (inside.len() as u64) < seats
                && let Some((_, told)) = line.pop_front()
            {
                // A tenth have given up, and are stepped over.
                if random.random_bool(0.9) {
                    allowance -= 1;
                    inside.push((now, now + 1 + stay(&mut random) as u64));
                    waits.push(
                        told.into_iter().map(|(at, wait)| (wait, now - at)).collect::<Vec<_>>(),
                    );
                }
            }
            let millis = inside.iter().map(|(began, _)| (now - began) * 1000).sum();
            let turnover = Turnover {
                admissions_per_hour: 0,
                taken: Seats { count: inside.len() as u64, millis },
                freed,
            };
            for (ahead, (came, told)) in line.iter_mut().enumerate() {
                if (now - *came) % 20 == 0 {
                    told.push((now, turnover.wait_seconds(&settings, ahead as u64).unwrap()));
                }
            }
            if line.is_empty() && to_come == 0 {
                break;
            }
        }
        waits.retain(|told| !told.is_empty());
        waits
    }

    /// The page tells no waits apart that are under a minute.
    fn is_near(&(told, real): &(u64, u64)) -> bool {
        told.max(real) <= 2 * told.min(real).max(30)
    }

    #[test]
    fn one_brief_stay_does_not_hide_that_the_seats_are_taken() {
        let settings =
            serde_json::from_value(json!({"maxActive": 50, "admitPerMinute": 60})).unwrap();
        for freed in [Seats::default(), Seats { count: 1, millis: 100 }] {
            let turnover = Turnover {
                admissions_per_hour: 3600,
                taken: Seats { count: 50, millis: 50 * 25_000 },
                freed,
            };
            assert!((230..300).contains(&turnover.wait_seconds(&settings, 10).unwrap()));
        }
    }

    #[test]
    fn nine_visitors_in_ten_are_told_their_wait_within_a_factor_of_two() {
        let stays: [(&str, bool, Stay); 5] = [
            ("one page", true, |_| 300.0),
            ("browsing, then idle", true, |random| 300.0 + exponential(random, 150.0)),
            ("freed at checkout", true, |random| random.random_range(120.0..330.0)),
            ("very brief", false, |random| exponential(random, 60.0)),
            ("very long", false, |random| 300.0 + exponential(random, 900.0)),
        ];
        for (name, is_near_the_setting, stay) in stays {
            for (seats, per_minute, arrivals) in
                [(50, 60, 1000), (50, 600, 1), (100, 600, 20), (100, 6, 2), (10, 60, 1)]
            {
                let waits = sale(seats, per_minute, arrivals, stay);
                let percent = |is_good: fn(&[(u64, u64)]) -> bool| {
                    100 * waits.iter().filter(|told| is_good(told)).count() / waits.len()
                };
                let at_arrival = percent(|told| is_near(&told[0]));
                let mostly = percent(|told| {
                    4 * told.iter().filter(|pair| is_near(pair)).count() >= 3 * told.len()
                });
                let case = format!(
                    "{name}, {seats} seats, {per_minute} a minute: {at_arrival}%, {mostly}%"
                );
                // Until a session ends, only sessionSeconds says how long one lasts.
                assert!(at_arrival >= 90 || !is_near_the_setting, "{case}");
                assert!(mostly >= 80, "{case}");
            }
        }
    }
}
