//! Hand-overs of one lock among a number of contenders.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    http::{Connection, Target},
    measure::{Plan, Rates},
    server::Server,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hold {
    lease_token: String,
    fencing_token: u64,
}

pub async fn hand_overs(server: &Server, plan: &Plan) -> Result<()> {
    let tenant = server.tenant("bench").await?.target;
    for contenders in [1, 64, 10_000] {
        let rates = contend(&tenant, plan, contenders).await?;
        println!("hand-overs, {contenders:>6} contenders: {rates}");
    }
    Ok(())
}

/// Counts grants in fixed windows while everyone is in line, so the line never gets shorter.
async fn contend(tenant: &Target, plan: &Plan, contenders: usize) -> Result<Rates> {
    let path = format!("/api/v1/locks/among-{contenders}");
    let (acquire, release) = (format!("{path}/acquire"), format!("{path}/release"));
    let (grants, last_fence, is_done) = (Cell::new(0_u32), Cell::new(0), Cell::new(false));
    let contender = async |mut connection: Connection| {
        while !is_done.get() {
            let hold: Hold =
                connection.post(&acquire, r#"{"waitSeconds":50,"leaseSeconds":10}"#).await?;
            ensure!(
                hold.fencing_token > last_fence.replace(hold.fencing_token),
                "a token went back"
            );
            grants.set(grants.get() + 1);
            connection
                .post::<IgnoredAny>(
                    &release,
                    &format!(r#"{{"leaseToken":"{}"}}"#, hold.lease_token),
                )
                .await?;
        }
        Ok(())
    };
    let all = FuturesUnordered::new();
    for _ in 0..contenders {
        all.push(contender(tenant.connect().await?));
    }

    let count = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let mut rates = Vec::new();
        for _ in 0..plan.runs {
            let (started, before) = (Instant::now(), grants.get());
            tokio::time::sleep(Duration::from_secs_f64(plan.seconds)).await;
            rates.push(f64::from(grants.get() - before) / started.elapsed().as_secs_f64());
        }
        is_done.set(true);
        Ok(Rates::new(rates))
    };
    Ok(tokio::try_join!(count, all.try_collect::<()>())?.0)
}
