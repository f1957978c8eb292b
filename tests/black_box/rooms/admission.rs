use std::cell::{Cell, RefCell};

use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

async fn join_many(room: &Room, users: std::ops::Range<usize>) {
    for some in users.collect::<Vec<_>>().chunks(100) {
        join_all(some.iter().map(|user| room.join(user))).await;
    }
}

#[tokio::test]
async fn joins_on_two_servers_get_distinct_places_and_never_pass_max_active() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let room = Room::with(&stack.tenant, json!({"mode": "paused"})).await;
    let rooms = [room.clone(), room.via(&second)];
    let joined = join_all((0..120).map(|user| rooms[user % 2].join(user))).await;
    let mut line: Vec<_> = (0..120).collect();
    line.sort_by_key(|user| joined[*user]["rank"].as_i64());
    for (place, user) in line.iter().enumerate() {
        assert_eq!(
            (&joined[*user]["rank"], room.rank(user).await),
            (&json!(place + 1), place as i64 + 1)
        );
    }

    room.put(json!({"maxActive": 5, "admitPerMinute": 60_000})).await;
    let (inside, entered) = (Cell::new(0), RefCell::new(Vec::new()));
    let visits = line.iter().enumerate().map(async |(place, user)| {
        let room = &rooms[user % 2];
        eventually!(room.is_allowed(user).await);
        inside.set(inside.get() + 1);
        assert!(inside.get() <= 5 && room.counts().await[1] <= 5);
        assert!(place < entered.borrow().len() + 5, "place {place} came too soon");
        entered.borrow_mut().push(place);
        inside.set(inside.get() - 1);
        room.leave(user).await;
    });
    join_all(visits).await;
    assert_eq!(room.counts().await, [0, 0]);
}

#[tokio::test]
async fn two_reapers_together_admit_a_sixth_of_the_rate_each_ten_seconds() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let room = Room::with(&stack.tenant, json!({})).await;
    let started = std::time::Instant::now();
    let through_second = room.via(&second);
    tokio::join!(join_many(&room, 0..150), join_many(&through_second, 150..299));
    let last = room.join("last").await;
    assert_eq!((room.counts().await, &last["rank"]), ([200, 100], &json!(200)));
    assert_eq!(last["estimatedWaitSeconds"], 20);

    eventually!(room.counts().await[1] > 100);
    assert!(started.elapsed().as_secs_f64() > 9.9);
    eventually!(room.counts().await == [100, 200]);
    sleep_ms(1000).await;
    assert_eq!(room.counts().await, [100, 200]);
}

#[tokio::test]
async fn ten_thousand_absentees_are_stepped_over_and_keep_their_places() {
    let stack = Stack::start().await;
    let settings = |mode| json!({"mode": mode, "maxActive": 1, "claimSeconds": 2});
    let room = Room::with(&stack.tenant, settings("paused")).await;
    join_many(&room, 0..10_000).await;
    room.join("present").await;
    eventually!({
        assert_eq!(room.rank("present").await, 10_001);
        room.tenant.client.get(&room.path()).await.json()["stats"]["present"] == 1
    });

    room.put(settings("queue")).await;
    eventually!(room.is_allowed("present").await);
    assert_eq!(room.join("later").await["rank"], 10_001);
    let returned = room.rank(5000).await;
    assert!((5001..=5100).contains(&returned));
    assert_eq!(room.rank("later").await, 10_001);

    room.leave("present").await;
    assert!(room.is_allowed(5000).await && !room.is_allowed("later").await);
}

#[tokio::test]
async fn when_everyone_at_the_front_has_gone_those_behind_get_in_unaided() {
    let stack = Stack::start().await;
    let settings =
        json!({"maxActive": 2, "claimSeconds": 2, "sessionSeconds": 1, "abandonSeconds": 3});
    let room = Room::with(&stack.tenant, settings).await;
    join_many(&room, 0..30).await;
    room.join("patient").await;
    eventually!(room.is_allowed("patient").await);

    eventually!(stack.redis.keys("*:seen").is_empty() && stack.redis.keys("*:sessions").is_empty());
    assert_eq!(room.counts().await, [0, 0]);
    assert_eq!(room.standing(29).await["state"], "unknown");
}

#[tokio::test]
async fn a_session_slides_until_it_idles_or_reaches_its_limit() {
    let stack = Stack::start().await;
    let room =
        Room::with(&stack.tenant, json!({"sessionSeconds": 3, "maxSessionSeconds": 6})).await;
    join_many(&room, 0..2).await;
    let (idle, busy) = (room.pass("0").await, room.pass("1").await);
    let started = std::time::Instant::now();
    let gate = stack.server.anonymous().with("cookie", &format!("user-queue-sale-token={busy}"));
    while started.elapsed().as_secs_f64() < 3.3 {
        gate.get(&room.gate()).await.expect(204);
        sleep_ms(100).await;
    }
    assert!(!room.accepts("0", &idle).await);
    eventually!(gate.get(&room.gate()).await.status == 401);
    assert!(started.elapsed().as_secs_f64() > 5.0);
}

#[tokio::test]
async fn modes_and_manual_admission() {
    let stack = Stack::start().await;
    let room =
        Room::with(&stack.tenant, json!({"mode": "paused", "maxActive": 2, "claimSeconds": 600}))
            .await;
    for user in 0..4 {
        assert_eq!(room.join(user).await["estimatedWaitSeconds"], Value::Null);
    }
    assert_eq!(room.allow(3).await, 2);
    assert!(room.is_allowed(1).await && !room.is_allowed(2).await);

    room.put(json!({"mode": "open", "maxActive": 2})).await;
    stack.server.anonymous().get(&room.gate()).await.expect(204);
    assert_eq!(room.join("new").await["state"], "admitted");
    eventually!(room.counts().await == [0, 5]);

    // Nobody polls here, as in a back end that only ever calls `allow`.
    room.put(json!({"admitPerMinute": 0, "claimSeconds": 1, "maxWaiting": 700})).await;
    join_many(&room, 10..710).await;
    room.for_user("POST", "", "one-too-many").await.expect_problem(429, "room_full");
    eventually!(room.tenant.client.get(&room.path()).await.json()["stats"]["present"] == 0);
    assert_eq!(room.allow(1000).await, 700);
}

#[tokio::test]
async fn early_visitors_are_shuffled_between_those_before_and_those_after() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"mode": "paused"})).await;
    room.join("before").await;
    room.put(json!({"opensAt": Utc::now() + TimeDelta::hours(1)})).await;
    for user in 0..200 {
        let early = room.join(user).await;
        assert_eq!((&early["state"], &early["rank"]), (&json!("early"), &json!(0)));
    }
    assert_eq!(room.counts().await, [201, 0]);

    room.put(json!({"mode": "paused", "opensAt": Utc::now() + TimeDelta::milliseconds(300)})).await;
    eventually!(room.rank("before").await == 1);
    assert_eq!(room.join("after").await["rank"], 202);
    let mut ranks = join_all((0..200).map(|user| room.rank(user))).await;
    // In a fair shuffle the first hundred average 101.5, give or take 4; unshuffled, 51.5.
    assert!((75..128).contains(&(ranks[..100].iter().sum::<i64>() / 100)), "{ranks:?}");
    ranks.sort_unstable();
    assert!(ranks.into_iter().eq(2..202));
}

#[tokio::test]
async fn random_joins_leaves_and_admissions_agree_with_a_list() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"maxActive": 3, "admitPerMinute": 600_000})).await;
    let mut random = StdRng::seed_from_u64(7);
    // The first three are admitted, and the rest wait.
    let mut everyone = Vec::new();
    for _ in 0..600 {
        let user = random.random_range(0..20);
        match (random.random_range(0..3), everyone.iter().position(|other| *other == user)) {
            (0, None) => everyone.push((room.join(user).await, user).1),
            (1, Some(at)) => room.leave(everyone.remove(at)).await,
            (_, at) => {
                assert_eq!(
                    room.rank(user).await,
                    at.filter(|at| *at >= 3).map_or(-1, |at| at as i64 - 2)
                );
                assert_eq!(room.is_allowed(user).await, at.is_some_and(|at| at < 3));
            }
        }
    }
}

#[tokio::test]
async fn an_outage_costs_nobody_a_place_or_a_session() {
    let mut stack = Stack::start().await;
    let room = Room::with(
        &stack.tenant,
        json!({"maxActive": 1, "sessionSeconds": 8, "abandonSeconds": 8}),
    )
    .await;
    room.join("inside").await;
    let pass = room.pass("inside").await;
    room.join("waiting").await;
    stack.server.kill();
    sleep_ms(9000).await;
    stack.server.start_again().await;
    assert_eq!(room.join("newcomer").await["rank"], 2);
    assert!(room.accepts("inside", &pass).await && room.rank("waiting").await == 1);
}

#[tokio::test]
async fn a_turn_that_was_never_heard_of_gives_the_place_back_until_it_is_abandoned() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"mode": "paused", "claimSeconds": 1})).await;
    for user in ["unaware", "told", "behind"] {
        room.join(user).await;
    }
    assert_eq!(room.allow(2).await, 2);
    assert_eq!(room.standing("told").await["state"], "admitted");
    eventually!(room.counts().await == [2, 0]);
    assert_eq!(
        [room.rank("unaware").await, room.rank("told").await, room.rank("behind").await],
        [1, -1, 2]
    );

    room.put(json!({"mode": "paused", "claimSeconds": 1, "abandonSeconds": 3})).await;
    assert_eq!(room.allow(1).await, 1);
    eventually!(room.counts().await == [0, 0]);
    assert_eq!(room.rank("unaware").await, -1);
}

#[tokio::test]
async fn the_estimate_allows_for_the_seats_and_learns_how_long_they_are_held() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"maxActive": 50, "admitPerMinute": 60_000})).await;
    join_many(&room, 0..160).await;
    join_all((0..50).map(|user| room.is_allowed(user))).await;
    let wait =
        async |user: &str| room.standing(user).await["estimatedWaitSeconds"].as_u64().unwrap();
    room.join("last").await;
    assert!((800..=900).contains(&wait("last").await));

    // These stays are far shorter than sessionSeconds.
    for user in 0..50 {
        room.leave(user).await;
    }
    assert!(wait("last").await < 150);
}
