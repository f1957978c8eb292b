//! Workloads on a waiting room with a long line, through the routes that browsers and proxies use.

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{
    http::{Connection, Target},
    measure::{Entrant, Plan},
    process::Disk,
    report::{self, grouped, rounded},
    systems::{SYNCED, usher::Usher},
};

const ROOM: &str = "/api/v1/rooms/default";
const QUERY: &str = "queue=default&redirect_url=https%3A%2F%2Fshop.example%2Fhats%3Fsize%3D2";
const AS_JSON: &str = "Accept: application/json\r\n";

pub async fn run(plan: Plan, waiting: usize) -> Result<()> {
    let server = Usher::start(Disk::AsItIs).await?;
    let tenant = server.tenant("bench").await?;
    let mut operator = tenant.target.connect().await?;
    let settings = json!({"maxActive": 1, "sessionSeconds": 3600, "maxWaiting": 10_000_000, "abandonSeconds": 3600,
        "allowedOrigins": ["https://shop.example"]});
    ensure!(operator.request("PUT", ROOM, &settings.to_string()).await?.status == 201, "no room");
    operator.post::<IgnoredAny>("/api/v1/queue?user_id=inside", "").await?;
    let pass: Value = serde_json::from_slice(
        operator.request("GET", "/api/v1/queue/touch?user_id=inside", "").await?.body,
    )?;

    let gate = format!("/waiting-room/{}/gate/default", tenant.id);
    let (page, visitors) =
        (format!("/waiting-room/{}?{QUERY}", tenant.id), server.target(AS_JSON.into()));
    let cookies = RefCell::new(Vec::new());
    // A browser's arrival is two requests: one gets the cookie, and the next brings it back.
    let arrive = async |connection: &mut Connection| {
        connection.target.headers = AS_JSON.into();
        let cookie = connection.request("GET", &page, "").await?.cookie().context("no cookie")?;
        connection.target.headers = format!("{AS_JSON}Cookie: {cookie}\r\n");
        let cookie = connection.request("GET", &page, "").await?.cookie().context("no place")?;
        cookies.borrow_mut().push(format!("{AS_JSON}Cookie: {cookie}\r\n"));
        Ok(1)
    };

    let memory_before = server.store().await?.memory().await?;
    let fill = (0..plan.connections).map(async |_| {
        let mut connection = visitors.connect().await?;
        while cookies.borrow().len() < waiting {
            arrive(&mut connection).await?;
        }
        anyhow::Ok(())
    });
    try_join_all(fill).await?;
    let memory = server.store().await?.memory().await?.saturating_sub(memory_before);
    let bytes_each = memory / cookies.borrow().len() as u64;

    let expect = async |connection: &mut Connection, method: &str, path: &str, status: u16| {
        ensure!(connection.request(method, path, "").await?.status == status, "{path} failed");
        Ok(1)
    };
    let counter = Cell::new(0_usize);
    let next = || counter.replace(counter.get() + 1);

    let health = async |c: &mut Connection| expect(c, "GET", "/healthz", 200).await;
    let join = async |c: &mut Connection| {
        expect(c, "POST", &format!("/api/v1/queue?user_id={}", next()), 200).await
    };
    let poll = async |c: &mut Connection| {
        // A large stride, so that polls are spread along the whole line.
        c.target.headers.clone_from(&cookies.borrow()[next() * 7919 % waiting]);
        expect(c, "GET", &page, 200).await
    };
    let pass = pass["token"].as_str().context("no pass")?;
    let admitted = server.target(format!("Cookie: user-queue-default-token={pass}\r\n"));
    let pass_gate = async |c: &mut Connection| expect(c, "GET", &gate, 204).await;

    let entrants = vec![
        entrant("`/healthz`", &visitors, health),
        entrant("A browser arrives, in two requests", &visitors, arrive),
        entrant("A back end joins a user", &tenant.target, join),
        entrant("A visitor polls", &visitors, poll),
        entrant("The gate checks a pass", &admitted, pass_gate),
    ];
    let scores = plan.compare(entrants).await?;
    let rows = scores.iter().map(|score| {
        [
            score.name.clone(),
            rounded(score.rates().median()),
            format!("{:.2}", score.against(&scores[0])),
        ]
    });
    let title = format!("A room with {} waiting, at {bytes_each} bytes each", grouped(waiting));
    report::table(&title, ["Call", "A second", "Share of the `/healthz` rate"], rows);
    Ok(())
}

fn entrant<'a>(
    name: &str,
    target: &'a Target,
    step: impl AsyncFn(&mut Connection) -> Result<usize> + 'a,
) -> Entrant<'a> {
    Entrant::new(name, SYNCED, async move |plan: Plan| {
        let (step, connections) = (&step, (0..plan.connections).map(|_| target.connect()));
        let connections = try_join_all(connections).await?.into_iter();
        plan.run(None, connections.map(|mut connection| async move || step(&mut connection).await))
            .await
    })
}
