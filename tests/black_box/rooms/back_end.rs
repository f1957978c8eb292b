use sha2::{Digest, Sha256};

use super::*;

#[tokio::test]
async fn a_room_that_was_never_set_up_admits_only_through_allow() {
    let stack = Stack::start().await;
    let room = Room { tenant: stack.tenant.clone(), name: "default" };
    assert_eq!(room.allow(3).await, 0);
    assert_eq!(room.rank(100).await, -1);
    let joined =
        stack.tenant.client.send("POST", "/api/v1/queue?user_id=100", "").await.expect(200);
    assert_eq!((&joined["rank"], &joined["state"]), (&json!(1), &json!("waiting")));
    assert_eq!(room.join(101).await["rank"], 2);
    room.for_user("POST", "", 100).await.expect_problem(409, "already_joined");
    room.join("%EA%B9%80%20%7B%7D").await;

    for user in [100, 999] {
        assert!(!room.is_allowed(user).await);
        room.for_user("GET", "/touch", user).await.expect_problem(403, "not_admitted");
    }
    assert_eq!(room.allow(3).await, 3);
    assert_eq!(room.allow(3).await, 0);
    assert!(room.is_allowed(100).await);
    assert_eq!((room.rank(100).await, room.counts().await), (-1, [0, 3]));
    room.for_user("POST", "", 100).await.expect_problem(409, "already_joined");

    assert!(!room.accepts("100", "").await);
    assert!(!room.accepts("100", &hex::encode(Sha256::digest("user-queue-default-100"))).await);
    let touched = room.for_user("GET", "/touch", 100).await;
    let token = text(&touched.json()["token"]);
    assert!(room.accepts("100", &token).await);
    let cookie =
        format!("user-queue-default-token={token}; Path=/; Max-Age=604800; HttpOnly; SameSite=Lax");
    assert_eq!(touched.header("set-cookie"), cookie);
}

#[tokio::test]
async fn a_pass_is_good_only_for_its_tenant_room_visitor_and_session() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({})).await;
    let other_room = Room { name: "other", ..room.clone() };
    other_room.put(json!({})).await;
    let stranger = stack.server.tenant("stranger").await;
    let strangers_room = Room::with(&stranger, json!({})).await;
    for each in [&room, &other_room, &strangers_room] {
        assert_eq!(each.join("a").await["state"], "admitted");
    }
    room.join("b").await;

    let pass = room.pass("a").await;
    assert!(room.accepts("a", &pass).await && !room.accepts("b", &pass).await);
    assert!(!other_room.accepts("a", &pass).await);
    assert!(!strangers_room.accepts("a", &pass.replace(&stack.tenant.id, &stranger.id)).await);
    for at in 0..pass.len() {
        let mut forged = pass.clone();
        forged.replace_range(at..=at, if &pass[at..=at] == "0" { "1" } else { "0" });
        assert!(!room.accepts("a", &forged).await, "{forged}");
    }

    room.leave("a").await;
    room.join("a").await;
    assert!(!room.accepts("a", &pass).await);
    for (method, route) in [("POST", "/reset"), ("DELETE", "")] {
        let pass = room.pass("a").await;
        room.tenant.client.send(method, &(room.path() + route), "").await.expect(204);
        room.put(json!({})).await;
        room.join("a").await;
        assert!(!room.accepts("a", &pass).await);
    }
}

#[tokio::test]
async fn rooms_are_set_up_listed_and_removed_with_their_tenant() {
    let stack = Stack::start().await;
    let client = &stack.tenant.client;
    let put = async |settings: Value| {
        client.send("PUT", "/api/v1/rooms/sale", settings.to_string()).await
    };
    let room = put(json!({"allowedOrigins": ["HTTPS://Shop.Example/"]})).await.expect(201);
    assert_eq!(room["allowedOrigins"], json!([SHOP]));
    let defaults = ["admitPerMinute", "sessionSeconds", "claimSeconds", "abandonSeconds"]
        .map(|name| &room[name]);
    assert_eq!(json!(defaults), json!([600, 300, 90, 600]));
    let patched = client.patch("/api/v1/rooms/sale", json!({"mode": "open"})).await.expect(200);
    assert_eq!((&patched["mode"], &patched["allowedOrigins"]), (&json!("open"), &json!([SHOP])));
    client
        .patch("/api/v1/rooms/sale", json!({"mood": "open"}))
        .await
        .expect_problem(400, "invalid_request");
    assert_eq!(put(json!({"mode": "paused"})).await.expect(200)["mode"], "paused");

    for (field, value) in [
        ("mode", json!("closed")),
        ("maxActive", json!(0)),
        ("color", json!("red; background: url(//evil.example)")),
        ("opensAt", json!("noon")),
        ("allowedOrigins", json!(["shop.example"])),
        ("allowedOrigins", json!(["https://*.shop.example"])),
        ("allowedOrigins", json!(["https://shop.example/cart"])),
        ("rate", json!(1)),
    ] {
        assert!(
            put(json!({field: value})).await.expect_problem(400, "invalid_request").contains(field)
        );
    }
    for (query, field) in
        [("", "user_id"), ("user_id=", "user_id"), ("user_id=1&queue=a;b", "queue")]
    {
        let reply = client.send("POST", &format!("/api/v1/queue?{query}"), "").await;
        assert!(reply.expect_problem(400, "invalid_request").contains(field));
    }

    client.send("POST", "/api/v1/queue?queue=sale&user_id=1", "").await.expect(200);
    let listed = client.get("/api/v1/rooms").await.expect(200);
    assert_eq!((&listed["total"], &listed["rooms"][0]["stats"]["waiting"]), (&json!(1), &json!(1)));
    stack.server.admin().delete(&stack.tenant.admin_path()).await.expect(204);
    eventually!(stack.redis.keys("*") == ["usher:{admin}:store"]);
}
