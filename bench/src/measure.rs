//! Closed-loop timing: each connection starts its next step as soon as the last one ends.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use futures_util::future::try_join_all;

use crate::http::{Connection, Target};

#[derive(Args, Clone, Copy)]
pub struct Plan {
    #[arg(long, global = true, default_value_t = 64)]
    pub connections: usize,
    /// The length of each run
    #[arg(long, global = true, default_value_t = 3.0)]
    pub seconds: f64,
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pub runs: u8,
}

/// Units a second in each run, in rising order.
pub struct Rates(Vec<f64>);

impl Rates {
    pub fn new(mut rates: Vec<f64>) -> Self {
        rates.sort_by(f64::total_cmp);
        Self(rates)
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

impl fmt::Display for Rates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lowest, highest) = (self.0[0], self.0[self.0.len() - 1]);
        write!(f, "{:>7.0} a second ({lowest:.0} to {highest:.0})", self.median())
    }
}

impl Plan {
    /// `step` returns how many units of work it finished.
    pub async fn measure(
        &self,
        target: &Target,
        step: impl AsyncFn(&mut Connection) -> Result<usize>,
    ) -> Result<Rates> {
        let mut connections = try_join_all((0..self.connections).map(|_| target.connect())).await?;
        let mut rates = Vec::new();
        for _ in 0..self.runs {
            let started = Instant::now();
            let loops = connections.iter_mut().map(async |connection| {
                let mut units = 0;
                while started.elapsed() < Duration::from_secs_f64(self.seconds) {
                    units += step(connection).await?;
                }
                anyhow::Ok(units)
            });
            let units: usize = try_join_all(loops).await?.into_iter().sum();
            rates.push(units as f64 / started.elapsed().as_secs_f64());
        }
        Ok(Rates::new(rates))
    }
}
