//! Workloads on a waiting room with a long line, through the routes that browsers and proxies use.

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{
    http::Connection,
    measure::{Plan, Rates},
    server::Server,
};

const ROOM: &str = "/api/v1/rooms/default";
const AS_JSON: &str = "Accept: application/json\r\n";

pub async fn crowd(server: &Server, plan: &Plan, waiting: usize) -> Result<()> {
    let tenant = server.tenant("bench").await?;
    let mut operator = tenant.target.connect().await?;
    let settings = json!({"maxActive": 1, "sessionSeconds": 3600, "maxWaiting": 10_000_000, "abandonSeconds": 3600});
    ensure!(operator.request("PUT", ROOM, &settings.to_string()).await?.status == 201, "no room");
    operator.post::<IgnoredAny>("/api/v1/queue?user_id=inside", "").await?;
    let pass: Value = serde_json::from_slice(
        operator.request("GET", "/api/v1/queue/touch?user_id=inside", "").await?.body,
    )?;

    let (page, visitors) = (format!("/waiting-room/{}", tenant.id), server.target(AS_JSON.into()));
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

    let memory_before = server.store_memory().await?;
    let fill = (0..plan.connections).map(async |_| {
        let mut connection = visitors.connect().await?;
        while cookies.borrow().len() < waiting {
            arrive(&mut connection).await?;
        }
        anyhow::Ok(())
    });
    try_join_all(fill).await?;
    let bytes_each = (server.store_memory().await? - memory_before) / cookies.borrow().len();
    println!("{waiting} waiting, {bytes_each} bytes each");

    let expect = async |connection: &mut Connection, method: &str, path: &str, status: u16| {
        ensure!(connection.request(method, path, "").await?.status == status, "{path} failed");
        Ok(1)
    };
    let counter = Cell::new(0_usize);
    let next = || counter.replace(counter.get() + 1);

    let health = plan.measure(&visitors, async |c| expect(c, "GET", "/healthz", 200).await).await?;
    let report = |name: &str, rates: Rates| {
        println!("{name:<22} {rates}, {:.2} of /healthz", rates.median() / health.median())
    };
    println!("{:<22} {health}", "/healthz");
    report("browser arrivals", plan.measure(&visitors, &arrive).await?);
    let join = async |c: &mut Connection| {
        expect(c, "POST", &format!("/api/v1/queue?user_id={}", next()), 200).await
    };
    report("back-end joins", plan.measure(&tenant.target, join).await?);
    let poll = async |c: &mut Connection| {
        // A large stride, so that polls are spread along the whole line.
        c.target.headers.clone_from(&cookies.borrow()[next() * 7919 % waiting]);
        expect(c, "GET", &page, 200).await
    };
    report("polls", plan.measure(&visitors, poll).await?);
    let admitted = server.target(format!(
        "Cookie: user-queue-default-token={}\r\n",
        pass["token"].as_str().context("no pass")?
    ));
    let gate = format!("{page}/gate/default");
    report(
        "gate checks",
        plan.measure(&admitted, async |c| expect(c, "GET", &gate, 204).await).await?,
    );
    Ok(())
}
