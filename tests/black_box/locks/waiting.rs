use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::join_all};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::*;

#[tokio::test]
async fn ten_thousand_tasks_on_two_servers_lose_no_update() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum }).unwrap();
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let lock = Lock::named(&stack.tenant, "counter");
    let locks = [lock.via(&second), lock];

    let counter = Cell::new(0);
    let increment = async || {
        let read = counter.get();
        tokio::task::yield_now().await;
        counter.set(read + 1);
    };
    join_all((0..10_000).map(|_| increment())).await;
    assert!(counter.replace(0) < 10_000, "without the lock, this race must lose updates");

    let fences = RefCell::new(Vec::new());
    let tasks = (0..10_000).map(async |task| {
        let lock = &locks[task % 2];
        // Connections arrive over two seconds, since a listener's backlog is finite.
        sleep_ms(task as u64 / 5).await;
        let request = json!({"waitSeconds": 50, "leaseSeconds": 10, "requestId": task.to_string()});
        let hold = loop {
            let reply = lock.post("acquire", request.clone()).await;
            if reply.json()["code"] != "lock_busy" {
                break reply.expect(200);
            }
        };
        fences.borrow_mut().push(fence(&hold));
        increment().await;
        lock.release(&hold).await;
    });
    tasks.collect::<futures_util::stream::FuturesUnordered<_>>().count().await;
    assert_eq!(counter.get(), 10_000);
    assert!(fences.borrow().is_sorted_by(|a, b| a < b));
}

#[tokio::test]
async fn waiters_are_served_in_arrival_order_and_a_release_wakes_only_the_next() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let lock = Lock::named(&stack.tenant, "report");
    let mut hold = lock.wait_for().await;
    let mut line = Vec::new();
    for n in 0..30 {
        let through = if n % 3 == 0 { lock.via(&second) } else { lock.clone() };
        line.push(through.line_up(json!({"leaseSeconds": 600})).await);
    }
    let attempts_before = stack.redis.count_of("hget");
    for waiter in line {
        lock.release(&hold).await;
        assert!(lock.is_busy(json!({})).await);
        hold = granted(waiter).await;
    }
    // Each hand-over reads a handful of claims. Waking everyone would read 450 more for that alone.
    let reads = stack.redis.count_of("hget") - attempts_before;
    assert!(reads < 30 * 25, "{reads}");
}

#[tokio::test]
async fn a_wait_repeated_with_its_request_id_keeps_its_place_on_any_server() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let lock = Lock::named(&stack.tenant, "report");
    let hold = lock.wait_for().await;
    let patient = json!({"waitSeconds": 2, "requestId": "patient", "leaseSeconds": 600});
    let second_in_line =
        async { eventually!(lock.counts().await == [1, 1]) }.then(|_| lock.line_up(json!({})));
    let (was_busy, behind) = tokio::join!(lock.is_busy(patient.clone()), second_in_line);
    assert!(was_busy && lock.via(&second).is_busy(patient.clone()).await);

    // The grant comes between two of its requests, and waits for the next.
    lock.release(&hold).await;
    let hold = lock.acquire(patient).await;
    assert_eq!(lock.counts().await, [1, 1]);
    lock.release(&hold).await;
    granted(behind).await;
}

#[tokio::test]
async fn killed_waiters_cost_the_others_little_however_many_they_are() {
    let stack = Stack::start().await;
    let lock = Lock::named(&stack.tenant, "report");
    let hold = lock.wait_for().await;
    let mut doomed = Vec::new();
    for n in 0..40 {
        doomed.push(
            lock.line_up(
                json!({"leaseSeconds": 600, "requestId": (n % 2 == 0).then(|| n.to_string())}),
            )
            .await,
        );
    }
    let survivor = lock.line_up(json!({})).await;
    doomed.iter().for_each(|waiter| waiter.abort());
    lock.release(&hold).await;
    granted(survivor).await;
    assert_eq!(lock.counts().await, [1, 0]);
}

#[tokio::test]
async fn waiters_on_a_killed_or_frozen_server_cost_the_others_little() {
    let stack = Stack::start().await;
    for fault in [Signal::KILL, Signal::STOP] {
        let second = stack.second_server().await;
        let lock = Lock::named(&stack.tenant, &format!("report-{}", fault.as_raw()));
        let hold = lock.wait_for().await;
        let mut stranded = Vec::new();
        for _ in 0..40 {
            stranded.push(lock.via(&second).line_up(json!({"leaseSeconds": 600})).await);
        }
        let survivor = lock.line_up(json!({})).await;
        signal(second.pid(), fault);
        lock.release(&hold).await;
        granted(survivor).await;

        if fault == Signal::STOP {
            signal(second.pid(), Signal::CONT);
            eventually!(lock.counts().await == [1, 40]);
        }
    }
}

#[tokio::test]
async fn a_dropped_wake_up_only_delays_the_hand_over() {
    let stack = Stack::start().await;
    let lock = Lock::named(&stack.tenant, "report");
    let hold = lock.wait_for().await;
    let (first, second) = (lock.line_up(json!({})).await, lock.line_up(json!({})).await);
    stack.redis.call(&["ACL", "SETUSER", "default", "-subscribe"]);
    stack.redis.call(&["CLIENT", "KILL", "TYPE", "pubsub"]);
    lock.release(&hold).await;
    lock.release(&granted(first).await).await;
    granted(second).await;
}

#[tokio::test]
async fn a_grant_whose_caller_has_gone_is_freed_but_one_that_a_retry_collected_is_not() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let lock = Lock::named(&stack.tenant, "report");
    lock.release(&lock.via(&second).wait_for().await).await;
    let abandon = async |request| {
        lock.counts().await;
        stack.redis.call(&["CLIENT", "PAUSE", "700", "WRITE"]);
        assert!(
            tokio::time::timeout(Duration::from_millis(200), lock.post("acquire", request))
                .await
                .is_err()
        );
    };
    abandon(json!({"leaseSeconds": 600})).await;
    lock.release(&lock.wait_for().await).await;

    let request = json!({"leaseSeconds": 600, "requestId": "retried"});
    abandon(request.clone()).await;
    let hold = lock.via(&second).acquire(request).await;
    assert!(lock.is_busy(json!({"waitSeconds": 3})).await);
    lock.release(&hold).await;
}

#[tokio::test]
async fn readers_share_but_never_starve_a_writer() {
    let stack = Stack::start().await;
    let lock = Lock::named(&stack.tenant, "report");
    let read = json!({"mode": "shared", "leaseSeconds": 600});
    let reader = lock.acquire(read.clone()).await;
    lock.acquire(json!({"mode": "shared", "leaseSeconds": 1})).await;
    let writer = lock.line_up(json!({})).await;
    assert!(lock.is_busy(read.clone()).await);
    let late_readers = [lock.line_up(read.clone()).await, lock.line_up(read).await];

    eventually!(lock.counts().await == [1, 3]);
    lock.release(&reader).await;
    let writer = granted(writer).await;
    assert_eq!(lock.counts().await, [1, 2]);
    lock.release(&writer).await;
    join_all(late_readers.map(granted)).await;
    assert_eq!(lock.counts().await, [2, 0]);
}

#[tokio::test]
async fn a_semaphore_is_filled_but_never_overfilled() {
    let stack = Stack::start().await;
    let lock = Lock::named(&stack.tenant, "pool");
    let (inside, most) = (Cell::new(0), Cell::new(0));
    let tasks = (0..60).map(async |_| {
        let hold = lock.acquire(json!({"permits": 3, "waitSeconds": 60})).await;
        inside.set(inside.get() + 1);
        most.set(most.get().max(inside.get()));
        eventually!(most.get() >= 3);
        sleep_ms(5).await;
        inside.set(inside.get() - 1);
        lock.release(&hold).await;
    });
    join_all(tasks).await;
    assert_eq!(most.get(), 3);
}

#[tokio::test]
async fn a_stopping_server_sends_its_waiters_elsewhere_with_their_places() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let lock = Lock::named(&stack.tenant, "report");
    let hold = lock.wait_for().await;
    let moved = lock.via(&second).line_up(json!({"requestId": "moved"})).await;
    let _behind = lock.line_up(json!({})).await;
    signal(second.pid(), Signal::TERM);
    moved.await.unwrap().unwrap().expect(503);
    lock.release(&hold).await;
    lock.acquire(json!({"requestId": "moved"})).await;
}

#[tokio::test]
async fn a_stalled_store_reorders_nobody_and_a_full_one_still_hands_over() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let lock = Lock::named(&stack.tenant, "report");
    let mut hold = lock.wait_for().await;
    let mut line = Vec::new();
    for n in 0..6 {
        line.push(
            if n % 2 == 0 { lock.via(&second) } else { lock.clone() }.line_up(json!({})).await,
        );
    }
    stack.redis.signal(Signal::STOP);
    sleep_ms(3500).await;
    stack.redis.signal(Signal::CONT);
    sleep_ms(1500).await;
    stack.redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    lock.post("acquire", json!({"waitSeconds": 1})).await.expect_problem(503, "store_full");
    for waiter in line {
        lock.release(&hold).await;
        hold = granted(waiter).await;
    }
}

#[tokio::test]
async fn callers_who_keep_giving_up_their_places_cannot_jam_the_lock() {
    let stack = Stack::start().await;
    let lock = Lock::named(&stack.tenant, "report");
    lock.acquire(json!({"leaseSeconds": 2})).await;
    let grants = Cell::new(0);
    let callers = (0..4).map(async |_| {
        while grants.get() < 50 {
            let request = json!({"waitSeconds": 1, "requestId": rand::random::<u64>().to_string()});
            let reply = lock.post("acquire", request).await;
            if reply.status == 200 {
                grants.set(grants.get() + 1);
                lock.release(&reply.json()).await;
            }
        }
    });
    tokio::time::timeout(PATIENCE, join_all(callers)).await.unwrap();
}

#[tokio::test]
async fn a_grant_in_a_lost_reply_still_reaches_its_waiter() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(&redis).await;
    let server = Launch::on(&redis).env("USHER_REDIS_URL", &proxy.url()).start().await;
    let lock = Lock::named(&server.tenant("team").await, "report");
    // So that the store knows the script, and runs it the first time that it is asked.
    lock.release(&lock.wait_for().await).await;

    let first = lock.wait_for().await;
    let waiter = lock.line_up(json!({"leaseSeconds": 600})).await;
    proxy.lose_reply_to("needle");
    lock.with_token("release", &first, json!({"requestId": "needle"})).await.expect(503);
    let second = granted(waiter).await;
    assert!(fence(&second) > fence(&first));
    lock.release(&second).await;
    assert_eq!(lock.counts().await, [0, 0]);
}

#[tokio::test]
async fn a_grant_that_a_release_passes_on_needs_no_hint_and_has_its_whole_lease() {
    let stack = Stack::start().await;
    let lock = Lock::named(&stack.tenant, "report");
    let first = lock.wait_for().await;
    let waiter = lock.line_up(json!({"leaseSeconds": 600})).await;
    let hints = stack.redis.count_of("publish");
    lock.release(&first).await;
    let second = granted(waiter).await;
    assert_eq!(stack.redis.count_of("publish"), hints);

    let shown = lock.client.get(&lock.path).await.expect(200);
    for field in ["fencingToken", "expiresAt", "holdCount"] {
        assert_eq!(shown["holders"][0][field], second[field], "{field}");
    }
    assert!(text(&second["expiresAt"]) > text(&first["expiresAt"]));
}

#[tokio::test]
async fn a_waiter_who_went_unnoticed_by_the_store_does_not_cost_a_lease() {
    let stack = Stack::start().await;
    let lock = Lock::named(&stack.tenant, "report");
    let first = lock.wait_for().await;
    let (leaving, staying) =
        (lock.line_up(json!({"leaseSeconds": 600})).await, lock.line_up(json!({})).await);

    stack.redis.call(&["ACL", "SETUSER", "default", "-evalsha"]);
    leaving.abort();
    eventually!(
        stack.server.admin().get(&stack.tenant.admin_path()).await.json()["usage"]["waits"] == 1
    );
    stack.redis.call(&["ACL", "SETUSER", "default", "+evalsha"]);
    lock.release(&first).await;
    granted(staying).await;
}
