//! Closed-loop timing: each connection starts its next step as soon as the last one ends.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::future::{LocalBoxFuture, try_join_all};
use tokio::time::{sleep, timeout};

use crate::process::{Process, own_cpu_time};

/// A run that is this late is waiting for something that was lost.
const PATIENCE: Duration = Duration::from_secs(90);
/// Lets a server finish what it has put off, so that the next is not charged for it.
const REST_SHARE: f64 = 0.2;
const WARM_UP_SHARE: f64 = 0.5;
const BUSY_CLIENT: f64 = 0.85;

#[derive(Args, Clone, Copy)]
pub struct Plan {
    /// How many connections work at once
    #[arg(long, global = true, default_value_t = 64, value_parser = at_least_one)]
    pub connections: usize,
    /// The length of each run
    #[arg(long = "seconds", value_name = "SECONDS", global = true, default_value = "3", value_parser = seconds)]
    pub length: Duration,
    /// How many runs each median is of
    #[arg(long, global = true, default_value_t = 5, value_parser = at_least_one)]
    pub runs: usize,
}

pub fn at_least_one(text: &str) -> Result<usize> {
    text.parse().ok().filter(|count| *count > 0).context("must be a whole number, at least 1")
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.01..=3600.0).contains(&seconds), "must be from 0.01 to 3600");
    Ok(Duration::from_secs_f64(seconds))
}

/// What one connection does, over and over.
pub trait Step: Sized {
    /// Returns how many units of work it finished.
    async fn step(&mut self) -> Result<usize>;

    async fn finish(self) -> Result<()> {
        Ok(())
    }
}

impl<F: AsyncFnMut() -> Result<usize>> Step for F {
    async fn step(&mut self) -> Result<usize> {
        self().await
    }
}

pub struct Run {
    pub units: usize,
    pub took: Duration,
    pub steps: Vec<Duration>,
    pub server_cpu: Option<Duration>,
    pub client_cpu: Duration,
}

/// One of the things that are compared.
pub struct Entrant<'a> {
    name: String,
    durability: &'static str,
    run: Box<dyn Fn(Plan) -> LocalBoxFuture<'a, Result<Run>> + 'a>,
}

impl<'a> Entrant<'a> {
    pub fn new(
        name: &str,
        durability: &'static str,
        run: impl AsyncFn(Plan) -> Result<Run> + 'a,
    ) -> Self {
        let run = Rc::new(run);
        let run = Box::new(move |plan| -> LocalBoxFuture<'a, _> {
            let run = run.clone();
            Box::pin(async move { run(plan).await })
        });
        Self { name: name.into(), durability, run }
    }

    async fn run(&self, plan: Plan) -> Result<Run> {
        let run = timeout(plan.length + PATIENCE, (self.run)(plan)).await;
        sleep(plan.length.mul_f64(REST_SHARE).min(Duration::from_secs(1))).await;
        run.context("it stalled").flatten().with_context(|| format!("measuring {}", self.name))
    }
}

/// An entrant's runs.
pub struct Score {
    pub name: String,
    pub durability: &'static str,
    runs: Vec<Run>,
}

/// Values in rising order. There is at least one.
pub struct Sorted<T>(Vec<T>);

impl<T: Copy + PartialOrd> Sorted<T> {
    pub fn new(values: impl IntoIterator<Item = T>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        Self(values)
    }

    pub fn percentile(&self, percent: usize) -> T {
        self.0[(self.0.len() * percent / 100).min(self.0.len() - 1)]
    }

    pub fn median(&self) -> T {
        self.percentile(50)
    }
}

impl Score {
    /// Units a second.
    pub fn rates(&self) -> Sorted<f64> {
        Sorted::new(self.runs.iter().map(|run| run.units as f64 / run.took.as_secs_f64()))
    }

    pub fn step_times(&self) -> Sorted<Duration> {
        Sorted::new(self.runs.iter().flat_map(|run| run.steps.iter().copied()))
    }

    pub fn server_cpu_per_unit(&self) -> Option<Duration> {
        let each = self.runs.iter().map(|run| Some(run.server_cpu?.div_f64(run.units as f64)));
        Some(Sorted::new(each.collect::<Option<Vec<_>>>()?).median())
    }

    /// As a share of one core, which is all that a client here can use.
    pub fn client_load(&self) -> f64 {
        Sorted::new(self.runs.iter().map(|run| run.client_cpu.div_duration_f64(run.took))).median()
    }

    pub fn client_was_the_limit(&self) -> bool {
        self.client_load() >= BUSY_CLIENT
    }
}

impl Plan {
    /// Each connection takes at least one step, and finishes the one that it is on.
    pub async fn run(
        &self,
        server: Option<&Process>,
        connections: impl IntoIterator<Item = impl Step>,
    ) -> Result<Run> {
        let server_cpu = || server.map(Process::cpu_time).transpose();
        let (server_before, client_before) = (server_cpu()?, own_cpu_time());
        let began = Instant::now();
        let loops = connections.into_iter().map(async |mut connection| {
            let (mut units, mut steps, mut last) = (0, Vec::new(), Instant::now());
            while steps.is_empty() || last - began < self.length {
                units += connection.step().await?;
                let now = Instant::now();
                steps.push(now - std::mem::replace(&mut last, now));
            }
            connection.finish().await?;
            anyhow::Ok((units, steps))
        });
        let (units, steps): (Vec<_>, Vec<_>) = try_join_all(loops).await?.into_iter().unzip();
        Ok(Run {
            took: began.elapsed(),
            client_cpu: own_cpu_time().saturating_sub(client_before),
            server_cpu: server_cpu()?
                .zip(server_before)
                .map(|(now, before)| now.saturating_sub(before)),
            units: units.into_iter().sum(),
            steps: steps.concat(),
        })
    }

    /// The entrants take turns, so that a slow spell of the machine falls on them all.
    pub async fn compare(self, entrants: Vec<Entrant<'_>>) -> Result<Vec<Score>> {
        let mut scores = Vec::new();
        for entrant in &entrants {
            entrant.run(Self { length: self.length.mul_f64(WARM_UP_SHARE), ..self }).await?;
            let Entrant { name, durability, .. } = entrant;
            scores.push(Score { name: name.clone(), durability, runs: Vec::new() });
        }
        for _ in 0..self.runs {
            for (entrant, score) in entrants.iter().zip(&mut scores) {
                score.runs.push(entrant.run(self).await?);
            }
        }
        Ok(scores)
    }
}
