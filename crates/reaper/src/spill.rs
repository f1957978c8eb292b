//! Frees memory when a tenant or the store runs short, by spilling the queues that hold the most.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::ready, stream};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, interval, sleep},
};
use usher_domain::Result;
use usher_storage::{Shortage, Spilled, Store, queues::QueueStore};

use crate::report;

/// For all shortages together. Each takes some megabytes of the server's memory.
const CONCURRENT_OBJECTS: usize = 4;
/// Then the queues are ranked afresh, and the spill store's total is read again.
const OBJECTS_PER_TURN: usize = 8;
const LONGEST_ROUND: Duration = Duration::from_secs(2);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// After a round that freed nothing: at least this, and several times as long as it took.
const REST: (Duration, u32) = (Duration::from_millis(100), 4);
/// While nothing at all can be spilled, the least rest doubles up to this, since each round reads every
/// partition.
const LONGEST_REST: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub async fn run(store: Store) {
    let work = async {
        let turns = Arc::new(Semaphore::new(CONCURRENT_OBJECTS));
        let (mut reliefs, mut watch) = (JoinSet::new(), interval(WATCH_INTERVAL));
        loop {
            tokio::select! {
                shortage = store.next_shortage() => drop(reliefs.spawn(relieve(shortage, turns.clone()))),
                _ = watch.tick() => store.watch_memory(),
                Some(_) = reliefs.join_next() => {}
            }
        }
    };
    store.draining().run_until_cancelled(work).await;
}

async fn relieve(mut shortage: Shortage, turns: Arc<Semaphore>) {
    let (mut is_unfinished, mut least_rest) = (false, REST.0);
    while shortage.begin_round(is_unfinished) {
        let began_at = Instant::now();
        let outcome = run_once(&shortage, &turns).await.inspect_err(report);
        is_unfinished = matches!(outcome, Ok(Some(round)) if round.freed > 0 || round.is_put_off);
        shortage.end_round(is_unfinished || outcome == Ok(None));
        if is_unfinished {
            least_rest = REST.0;
        }
        match outcome {
            Ok(Some(Spilled { freed: 0, .. })) => {
                sleep(least_rest.max(REST.1 * began_at.elapsed()).min(LONGEST_ROUND)).await;
                least_rest = LONGEST_REST.min(2 * least_rest);
            }
            Ok(_) => {}
            Err(_) => sleep(PAUSE_AFTER_ERROR).await,
        }
    }
}

/// Gives queues a turn each until enough is freed. `None` if memory was not short after all.
async fn run_once(shortage: &Shortage, turns: &Semaphore) -> Result<Option<Spilled>> {
    let (survey, began_at) = (shortage.survey().await?, Instant::now());
    let (round, failure) = (Mutex::new(Spilled::default()), Mutex::new(None));
    let take_turn = async |(queue, allowance): &(QueueStore, u64)| {
        for _ in 0..OBJECTS_PER_TURN {
            let _turn = turns.acquire().await;
            let spilled = match queue.spill(*allowance).await {
                Ok(spilled) => spilled,
                Err(error) => return *failure.lock() = Some(error),
            };
            let round = &mut *round.lock();
            (round.freed, round.is_put_off) =
                (round.freed + spilled.freed, round.is_put_off || spilled.is_put_off);
            if spilled.freed > 0 {
                shortage.note_progress();
            }
            if !spilled.has_more {
                return;
            }
        }
    };
    let is_needed = || {
        let freed = round.lock().freed;
        freed < survey.excess && (freed == 0 || began_at.elapsed() < LONGEST_ROUND)
    };
    // The largest goes alone, since it is usually enough.
    let (largest, others) = survey.queues.split_at(survey.queues.len().min(1));
    for queues in [largest, others] {
        let queues = stream::iter(queues).take_while(|_| ready(is_needed()));
        queues.for_each_concurrent(CONCURRENT_OBJECTS, &take_turn).await;
    }
    match (round.into_inner(), failure.into_inner()) {
        (Spilled { freed: 0, .. }, Some(error)) => Err(error),
        (round, _) => Ok((survey.excess > 0).then_some(round)),
    }
}
