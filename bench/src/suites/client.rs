//! Single sends and a one-message handler through the Rust client, beside the same over bare REST.

use anyhow::{Context, Result, ensure};
use tokio::sync::{Mutex, mpsc, oneshot};
use usher_client::{Client, Message};

use crate::{
    Bench,
    ledger::Ledger,
    life_cycle::{BODY_BYTES, Load},
    measure::{Entrant, Plan, Run},
    process::Disk,
    report,
    systems::{SYNCED, rest::Queue, usher::Usher},
};

pub async fn run(bench: &Bench) -> Result<()> {
    let usher = Usher::start(Disk::AsItIs).await?;
    let tenant = usher.tenant("client").await?;
    let bare = [Queue::create(&tenant.target, "bare").await?];
    Queue::create(&tenant.target, "through-the-client").await?;
    let client = Client::new(&format!("http://{}", tenant.target.address), &tenant.api_key)?;
    let (queue, usher) = (&client.queue("through-the-client")?, &usher);
    let with = |prefetch| async move |plan| life_cycles(plan, usher, queue, prefetch).await;
    let entrants = vec![
        Entrant::new("The client, with no prefetch", SYNCED, with(0)),
        Entrant::new("The client, with a prefetch of 100", SYNCED, with(100)),
        usher.entrant("A request for each", Load::usual(1), &bare),
    ];
    report::scores("Single messages", "Messages", &bench.plan.compare(entrants).await?);
    Ok(())
}

/// Each caller sends a message, and then waits until the worker has handled one.
async fn life_cycles(
    plan: Plan,
    usher: &Usher,
    queue: &usher_client::Queue,
    prefetch: usize,
) -> Result<Run> {
    let (ledger, producer) = (&Ledger::new(BODY_BYTES), &queue.producer());
    let (handled, bodies) = mpsc::unbounded_channel();
    let handler =
        |message: Message| std::future::ready(handled.send(message.body).map_err(Into::into));
    let (stop, stopped) = oneshot::channel::<()>();
    let worker = queue.worker().concurrency(plan.connections).prefetch(prefetch);

    let bodies = &Mutex::new(bodies);
    let step = async || {
        producer.send(ledger.issue().to_string()).await?;
        let body = bodies.lock().await.recv().await.context("the worker has stopped")?;
        ledger.settle(body.as_bytes()).map(|()| 1)
    };
    let callers = async {
        let _until_done = stop;
        plan.run(Some(&usher.process), std::iter::repeat_n(step, plan.connections)).await
    };
    let (run, worked) = tokio::join!(callers, worker.run(handler, stopped));
    worked?;
    ensure!(ledger.outstanding() == 0, "not all that was sent came back");
    run
}
