//! Closed-loop timing: each connection starts its next step as soon as the last one ends.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::future::{LocalBoxFuture, try_join_all};
use tokio::time::timeout;

use crate::process::{Process, own_cpu_time};

/// A run that is this late is waiting for something that was lost.
const PATIENCE: Duration = Duration::from_secs(90);
const BUSY_CLIENT: f64 = 0.85;

#[derive(Args, Clone, Copy)]
pub struct Plan {
    /// How many connections work at once
    #[arg(long, global = true, default_value_t = 64, value_parser = at_least_one)]
    pub connections: usize,
    /// The length of each run
    #[arg(long = "seconds", value_name = "SECONDS", global = true, default_value = "1.5", value_parser = seconds)]
    pub length: Duration,
    /// How many runs each median is of
    #[arg(long, global = true, default_value_t = 9, value_parser = at_least_one)]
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

impl Run {
    fn rate(&self) -> f64 {
        self.units as f64 / self.took.as_secs_f64()
    }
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
        Sorted::new(self.runs.iter().map(Run::rate))
    }

    /// The median, over the rounds, of this rate against the other's in the same round. The speed
    /// of a shared machine drifts less within a round than between two.
    pub fn against(&self, other: &Self) -> f64 {
        let rounds = self.runs.iter().zip(&other.runs);
        Sorted::new(rounds.map(|(ours, theirs)| ours.rate() / theirs.rate())).median()
    }

    pub fn step_times(&self) -> Sorted<Duration> {
        Sorted::new(self.runs.iter().flat_map(|run| run.steps.iter().copied()))
    }

    /// Over all the runs, since some work, such as compacting a log, falls in only a few.
    pub fn server_cpu_per_unit(&self) -> Option<Duration> {
        let cpu: Option<Duration> = self.runs.iter().map(|run| run.server_cpu).sum();
        Some(cpu?.div_f64(self.runs.iter().map(|run| run.units as f64).sum()))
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
        let (server_before, client_before) =
            (server.map(Process::cpu_time).transpose()?, own_cpu_time());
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
        let (took, client_cpu) = (began.elapsed(), own_cpu_time().saturating_sub(client_before));
        let server_cpu = match server.zip(server_before) {
            Some((server, before)) => Some(server.settle().await?.saturating_sub(before)),
            None => None,
        };
        Ok(Run {
            units: units.into_iter().sum(),
            took,
            steps: steps.concat(),
            server_cpu,
            client_cpu,
        })
    }

    /// The entrants take turns, so that a slow spell of the machine falls on them all.
    pub async fn compare(self, entrants: Vec<Entrant<'_>>) -> Result<Vec<Score>> {
        let mut scores = Vec::new();
        for entrant in &entrants {
            let _warm_up = entrant.run(self).await?;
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
