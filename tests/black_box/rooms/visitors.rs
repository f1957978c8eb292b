use super::*;

fn encoded(url: &str) -> String {
    url::form_urlencoded::byte_serialize(url.as_bytes()).collect()
}

async fn behind_a_proxy(stack: &Stack) -> Server {
    Launch::on(&stack.redis).env("USHER_TRUSTED_PROXIES", "10.0.0.0/8, 127.0.0.1").start().await
}

#[tokio::test]
async fn a_browser_has_one_place_and_a_client_that_drops_cookies_has_none() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"mode": "paused"})).await;
    let forgetful = stack.server.anonymous();
    for _ in 0..5 {
        let again = forgetful.get(&room.page()).await.header("location").to_owned();
        let again = forgetful.get(&again).await.header("location").to_owned();
        assert!(forgetful.get(&again).await.text.contains("Please allow cookies"));
    }
    let forged = forgetful.with("cookie", "user-queue-sale-place=AAAAAAAAAAAAAAAAAAAAAGJvYg.0");
    forged.get(&room.page()).await.expect(302);
    assert_eq!(room.counts().await, [0, 0]);

    room.join("ahead").await;
    let mut browser = Browser::new(&stack.server);
    for _ in 0..3 {
        assert_eq!(
            browser.open(&(room.page() + "&utm_source=mail")).await.header("cache-control"),
            "no-store"
        );
        let status = browser.poll(&room.page()).await;
        assert_eq!((&status["rank"], &status["pollAfterSeconds"]), (&json!(2), &json!(3)));
    }
    assert_eq!(room.counts().await, [2, 0]);
    assert!(!browser.cookies.contains_key("user-queue-sale-token"));
    browser.open(&room.gate()).await.expect_problem(401, "waiting_required");

    room.tenant.client.post(&(room.path() + "/reset"), json!({})).await.expect(204);
    assert!(text(&browser.poll(&room.page()).await["text"]["alert"]).contains("restarted"));
}

#[tokio::test]
async fn visitors_cannot_make_rooms_or_name_themselves() {
    let stack = Stack::start().await;
    let room = Room { tenant: stack.tenant.clone(), name: "sale" };
    let mut browser = Browser::new(&stack.server);
    assert_eq!(browser.poll(&room.page()).await["code"], "room_not_found");
    browser.open(&room.gate()).await.expect(404);
    assert_eq!(stack.redis.keys("*room*"), [""; 0]);

    room.put(json!({})).await;
    room.join("victim").await;
    assert_eq!(browser.poll(&(room.page() + "&user_id=victim")).await["code"], "invalid_link");
}

#[tokio::test]
async fn redirects_keep_their_path_and_query_and_stay_within_the_allowed_origins() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({})).await;
    let mut browser = Browser::new(&stack.server);
    let asking_for = |url| format!("{}&redirect_url={}", room.page(), encoded(url));
    for foreign in [
        "https://evil.example/",
        "//evil.example",
        "https://shop.example@evil.example",
        "/\r\nX: y",
    ] {
        let reply = browser.open(&asking_for(foreign)).await;
        assert!(reply.status == 400 && reply.text.contains("redirect_url"), "{foreign}");
    }
    let stats = &room.tenant.client.get(&room.path()).await.expect(200)["stats"];
    assert_eq!([&stats["waiting"], &stats["admittedLastMinute"]], [0, 0]);

    let url = "https://www.shop.example/a%20b/c?d=1&e=%26+%EA%B0%80#f";
    assert_eq!(browser.open(&asking_for(url)).await.header("location"), url);
    assert_eq!(browser.poll(&asking_for(url)).await["redirectUrl"], url);
    assert_eq!(browser.open(&room.page()).await.header("location"), "https://shop.example/");
    browser.open(&room.gate()).await.expect(204);
}

#[tokio::test]
async fn two_tenants_rooms_of_one_name_share_a_host() {
    let stack = Stack::start().await;
    let rooms = [
        Room::with(&stack.tenant, json!({})).await,
        Room::with(&stack.server.tenant("neighbour").await, json!({})).await,
    ];
    let mut browser = Browser::new(&stack.server);
    browser.open(&rooms[0].page()).await;
    browser.open(&rooms[1].gate()).await.expect(401);
    browser.open(&rooms[1].page()).await;
    for room in &rooms {
        browser.open(&room.gate()).await.expect(204);
        assert_eq!(room.counts().await, [0, 1]);
    }
}

#[tokio::test]
async fn a_signed_link_gives_a_user_one_place_in_any_browser() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"mode": "paused"})).await;
    let link = async |request| room.tenant.client.post(&(room.path() + "/links"), request).await;
    link(json!({"userId": "kim", "redirectUrl": "https://evil.example"})).await.expect(400);
    let made = link(json!({"userId": "kim", "redirectUrl": "https://shop.example/cart"}))
        .await
        .expect(200);
    let path = text(&made["path"]);
    assert_eq!(made["url"], format!("http://{}{path}", stack.server.address()));

    let (mut laptop, mut phone) = (Browser::new(&stack.server), Browser::new(&stack.server));
    for browser in [&mut laptop, &mut phone] {
        assert_eq!(browser.poll(&path).await["rank"], 1);
    }
    assert_eq!(room.rank("kim").await, 1);
    assert_eq!(
        phone.poll(&path.replace("user_id=kim", "user_id=lee")).await["code"],
        "invalid_link"
    );
    let brief =
        text(&link(json!({"userId": "kim", "expiresInSeconds": 1})).await.expect(200)["path"]);
    eventually!(phone.open(&brief).await.status == 403);

    room.allow(1).await;
    assert_eq!(phone.open(&path).await.header("location"), "https://shop.example/cart");
    assert!(room.accepts("kim", &phone.cookies["user-queue-sale-token"]).await);
}

#[tokio::test]
async fn a_pass_from_the_back_end_leads_on_but_gives_no_lasting_claim_to_its_user() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({})).await;
    room.join("kim").await;
    let mut browser = Browser::new(&stack.server);
    browser.cookies.insert("user-queue-sale-token".into(), room.pass("kim").await);
    assert_eq!(browser.open(&room.page()).await.header("location"), "https://shop.example/");
    assert_eq!((browser.cookies.len(), room.counts().await), (1, [0, 1]));
}

#[tokio::test]
async fn a_site_on_another_domain_trades_a_ticket_for_the_pass_once() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"ticketInUrl": true})).await;
    let landing = Browser::new(&stack.server)
        .open(&(room.page() + "&redirect_url=/cart%3Fusher_ticket%3Dold%26a%3D1"))
        .await;
    let ticket = landing
        .header("location")
        .strip_prefix("https://shop.example/cart?a=1&usher_ticket=")
        .unwrap();
    let redeem = async || {
        room.tenant.client.post(&(room.path() + "/tickets"), json!({"ticket": ticket})).await
    };
    let redeemed = redeem().await.expect(200);
    let user = text(&redeemed["userId"]);
    assert!(
        room.accepts(&user, &text(&redeemed["token"])).await && !room.accepts(&user, ticket).await
    );
    redeem().await.expect_problem(403, "not_admitted");
}

#[tokio::test]
async fn forwarded_headers_count_only_from_configured_proxies() {
    let stack = Stack::start().await;
    let trusting = behind_a_proxy(&stack).await;
    let room = Room::with(&stack.tenant, json!({"maxJoinsPerAddress": 2})).await;
    for (server, is_trusted) in [(&stack.server, false), (&trusting, true)] {
        let from = |address: &str| {
            Browser::new(server)
                .with("x-forwarded-for", address)
                .with("x-forwarded-proto", "https")
                .with("x-forwarded-host", "www.shop.example")
                .with("x-forwarded-uri", "/a?b=c")
        };
        let origin = if is_trusted { "https://www.shop.example" } else { SHOP };
        let expected =
            format!("{origin}{}&redirect_url={}", room.page(), encoded(&format!("{origin}/a?b=c")));
        assert_eq!(from("").open(&room.gate()).await.header("location"), expected);
        let reply = from("198.51.100.1").open(&room.page()).await;
        assert_eq!(reply.header("set-cookie").ends_with("; Secure"), is_trusted);

        // Five, so that three fall within one minute. The first address is the visitor's own claim.
        let mut statuses = Vec::new();
        for n in 0..5 {
            statuses.push(
                from(&format!("192.0.2.{n}, 2001:db8::{n}, 10.1.1.1"))
                    .open(&room.page())
                    .await
                    .status,
            );
        }
        assert_eq!(statuses.contains(&429), is_trusted);
    }
}

#[tokio::test]
async fn the_page_speaks_the_browsers_language_and_explains_a_full_line() {
    let stack = Stack::start().await;
    let room = Room::with(&stack.tenant, json!({"mode": "paused", "maxWaiting": 4})).await;
    for (accepted, language) in
        [("ko-KR,ko;q=0.9", "ko"), ("fr, en;q=0.5, KO;q=0.8", "ko"), ("de", "en"), (";;", "en")]
    {
        let page =
            Browser::new(&stack.server).with("accept-language", accepted).open(&room.page()).await;
        assert!(page.text.contains(&format!(r#"<html lang="{language}""#)), "{accepted}");
    }
    let page = Browser::new(&stack.server).open(&room.page()).await;
    assert!(
        page.status == 429
            && page.text.contains("The line is full")
            && page.header("retry-after") == "10"
    );
}
