//! Brings those who find memory short together with the reaper, which spills to free it.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout_at},
};
use usher_domain::{Result, tenants::TenantId};

use super::Spill;
use crate::{Partition, Store, TenantStore, keys, queues::QueueStore, redis::script::script};

/// How long a call waits for memory to be freed.
pub const RELIEF_PATIENCE: Duration = Duration::from_secs(5);
/// The reaper tries again within this time, so a failure that is as recent still stands.
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(2);
/// In percent of a primary's cap: where spilling begins, and where it stops.
const STORE_MARKS: (u64, u64) = (60, 50);
/// The same, of a tenant's `maxMemoryBytes`.
const TENANT_MARKS: (u64, u64) = (50, 25);

/// Whose memory is short.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Tenant(TenantId),
    Store,
}

#[derive(Clone, Copy)]
enum News {
    None,
    MemoryWasFreed,
    RoundEnded { began_at: Instant, has_hope: bool },
}

#[derive(Default)]
struct Board {
    /// Each has one `Shortage`, or is in `unattended`.
    open: HashMap<Subject, Case>,
    unattended: VecDeque<Subject>,
}

struct Case {
    news: watch::Sender<News>,
    wants_round: bool,
}

#[derive(Default)]
pub struct Pressure {
    board: Mutex<Board>,
    has_unattended: Notify,
}

impl Pressure {
    fn report(&self, subject: Subject) -> watch::Receiver<News> {
        let Board { open, unattended } = &mut *self.board.lock();
        let case = open.entry(subject).or_insert_with_key(|subject| {
            unattended.push_back(subject.clone());
            self.has_unattended.notify_one();
            Case { news: watch::Sender::new(News::None), wants_round: true }
        });
        case.wants_round = true;
        case.news.subscribe()
    }
}

/// The reaper's side of one subject's shortage, which it works on in rounds.
pub struct Shortage {
    store: Store,
    spill: Arc<Spill>,
    subject: Subject,
    news: watch::Sender<News>,
    round_began_at: Instant,
    /// Whether the last round found nothing to spill, as the next probably will.
    is_fruitless: bool,
}

/// What a round is to do.
#[derive(Default)]
pub struct Survey {
    /// The counted bytes to free.
    pub excess: u64,
    /// Those that hold the most come first, each with the memory to which its objects are to be fitted.
    /// That is what one tenant has; or, so that many small backlogs can spill too, less when calls are waiting.
    pub queues: Vec<(QueueStore, u64)>,
}

fn percent(bytes: u64, percent: u64) -> u64 {
    bytes / 100 * percent
}

impl Shortage {
    /// Returns false, and ends the shortage, unless somebody has reported it since the last round
    /// began, or `is_unfinished`.
    pub fn begin_round(&mut self, is_unfinished: bool) -> bool {
        let open = &mut self.spill.pressure.board.lock().open;
        let is_wanted =
            open.get_mut(&self.subject).is_some_and(|case| std::mem::take(&mut case.wants_round));
        if !(is_wanted || is_unfinished) {
            open.remove(&self.subject);
        }
        self.round_began_at = Instant::now();
        is_wanted || is_unfinished
    }

    pub fn note_progress(&self) {
        self.news.send_replace(News::MemoryWasFreed);
    }

    /// Without hope, the calls that are waiting are refused.
    pub fn end_round(&mut self, has_hope: bool) {
        self.is_fruitless = !has_hope;
        self.news.send_replace(News::RoundEnded { began_at: self.round_began_at, has_hope });
    }

    pub async fn survey(&self) -> Result<Survey> {
        let excess = |used: u64, limit: u64, (begin, stop): (u64, u64)| {
            let is_short = used > percent(limit, begin) || self.news.receiver_count() > 0;
            if is_short { used.saturating_sub(percent(limit, stop)) } else { 0 }
        };
        let (mut survey, mut is_eligible) = (Survey::default(), [true; 256]);
        let allowance = match &self.subject {
            Subject::Tenant(id) => {
                let (used, limit) = self.store.tenant(id.clone()).memory().await?;
                survey.excess = excess(used, limit, TENANT_MARKS);
                limit
            }
            Subject::Store => {
                let redis = self.store.redis();
                for primary in redis.primaries().unwrap_or_default() {
                    let vitals = primary.fresh_vitals().await;
                    let own = excess(vitals.memory_used, vitals.memory_cap, STORE_MARKS);
                    survey.excess += if vitals.memory_cap > 0 { own } else { 0 };
                    for partition in Partition::all().filter(|_| own == 0) {
                        let owner = redis.primary_for(&keys::due(partition));
                        is_eligible[partition.index()] &=
                            !owner.is_ok_and(|owner| owner.address == primary.address);
                    }
                }
                redis.memory_cap().unwrap_or_default() / 4
            }
        };
        if survey.excess > 0 {
            let is_urgent = self.news.receiver_count() > 0;
            survey.queues = self.largest_queues(&is_eligible).await?;
            for (_, bytes) in &mut survey.queues {
                *bytes = if is_urgent { allowance.min(8 * *bytes) } else { allowance };
            }
        }
        Ok(survey)
    }

    /// A partition that is away is left out, so that one shard cannot stop the others.
    async fn largest_queues(&self, is_eligible: &[bool; 256]) -> Result<Vec<(QueueStore, u64)>> {
        let in_address = match &self.subject {
            Subject::Tenant(id) => format!(":{id}:"),
            Subject::Store => String::new(),
        };
        let shares = Partition::all().map(async |partition| {
            if self.is_fruitless {
                partition.wait_for_wave().await;
            }
            self.store.spill_share(partition, &in_address).await
        });
        let (mut used, mut is_whole, mut ranked) = (0, true, Vec::new());
        for (share, is_eligible) in join_all(shares).await.into_iter().zip(is_eligible) {
            is_whole &= share.is_ok();
            let (bytes, queues) = share.unwrap_or_default();
            used += bytes;
            ranked.extend(queues.into_iter().filter(|_| *is_eligible));
        }
        if is_whole {
            self.spill.used.store(used, Relaxed);
        }
        ranked.sort_unstable();
        let mut queues = Vec::new();
        for (Reverse(bytes), address) in ranked {
            queues.push((self.store.holder_at(&address)?, bytes));
        }
        Ok(queues)
    }
}

impl Store {
    /// Never returns if there is no spill store.
    pub async fn next_shortage(&self) -> Shortage {
        let Ok(spill) = self.spill().cloned() else { return std::future::pending().await };
        loop {
            let next = {
                let Board { open, unattended } = &mut *spill.pressure.board.lock();
                unattended
                    .pop_front()
                    .and_then(|subject| Some((open.get(&subject)?.news.clone(), subject)))
            };
            match next {
                Some((news, subject)) => {
                    let (store, round_began_at) = (self.clone(), Instant::now());
                    return Shortage {
                        store,
                        spill,
                        subject,
                        news,
                        round_began_at,
                        is_fruitless: false,
                    };
                }
                None => spill.pressure.has_unattended.notified().await,
            }
        }
    }

    /// Reports a shortage if any primary's memory is filling up.
    pub fn watch_memory(&self) {
        if self.is_any_primary_over(STORE_MARKS.0) {
            self.report_shortage(Subject::Store);
        }
    }

    fn is_any_primary_over(&self, percent_of_cap: u64) -> bool {
        self.redis().primaries().iter().flatten().map(|primary| primary.vitals()).any(|vitals| {
            vitals.memory_cap > 0 && vitals.memory_used > percent(vitals.memory_cap, percent_of_cap)
        })
    }

    /// The same for a tenant whose memory has just been read.
    pub(crate) fn watch_tenant(&self, tenant: &TenantId, used: u64, limit: u64) {
        if used > percent(limit, TENANT_MARKS.0) {
            self.report_shortage(Subject::Tenant(tenant.clone()));
        }
    }

    fn report_shortage(&self, subject: Subject) -> Option<watch::Receiver<News>> {
        let spill = self.0.spill.get().filter(|spill| spill.settings.capacity > 0)?;
        Some(spill.pressure.report(subject))
    }

    /// The bytes of all objects.
    pub(crate) async fn spilled_bytes(&self) -> Result<u64> {
        let totals = try_join_all(Partition::all().map(async |partition| {
            let total = self.redis().call("GET", &[&keys::spill_total(partition)]).await?;
            total.present().map_or(Ok(0), |total| total.int::<u64>())
        }));
        Ok(totals.await?.into_iter().sum())
    }

    async fn spill_share(
        &self,
        partition: Partition,
        in_address: &str,
    ) -> Result<(u64, Vec<(Reverse<u64>, String)>)> {
        let keys =
            vec![keys::spill_total(partition).into(), keys::memory_ranking(partition).into()];
        let reply = self.redis().run(script!("lua/candidates.lua"), keys, vec![in_address.into()]);
        let [total, queues] = reply.await?.fields()?;
        let queues = queues.rows(|[address, bytes]| Ok((Reverse(bytes.int()?), address.parse()?)));
        Ok((total.int()?, queues?))
    }
}

impl TenantStore {
    /// Waits for the reaper to free memory, and returns whether another try is worthwhile.
    pub(crate) async fn await_relief(&self, subject: Subject, deadline: Instant) -> bool {
        let asked_at = Instant::now();
        let Some(mut news) = self.store.report_shortage(subject) else { return false };
        if self.store.spill().is_ok_and(|spill| spill.refusal(&self.id, BETWEEN_ATTEMPTS).is_some())
        {
            return false;
        }
        let relief = async {
            while news.changed().await.is_ok() {
                match *news.borrow_and_update() {
                    News::MemoryWasFreed => break,
                    News::RoundEnded { began_at, has_hope } if began_at >= asked_at => {
                        return has_hope;
                    }
                    _ => {}
                }
            }
            true
        };
        let relief = self.store.draining().run_until_cancelled(timeout_at(deadline, relief));
        asked_at < deadline && relief.await == Some(Ok(true))
    }
}
