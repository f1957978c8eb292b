//! Prints results as Markdown tables, and at the end each target beside what was measured.

use std::time::Duration;

use crate::measure::Score;

#[derive(Default)]
pub struct Report(Vec<[String; 4]>);

pub enum Aim {
    AtLeast(f64),
    AtMost(f64),
}

impl Report {
    pub fn note(&mut self, what: &str, measured: f64, aim: Aim, unit: &str) {
        let (is_met, aim) = match aim {
            Aim::AtLeast(least) => (measured >= least, format!("at least {least}{unit}")),
            Aim::AtMost(most) => (measured <= most, format!("at most {most}{unit}")),
        };
        let decimals = if measured < 10.0 { 2 } else { 0 };
        let verdict = if is_met { "met" } else { "**missed**" };
        self.0.push([what.into(), format!("{measured:.decimals$}{unit}"), aim, verdict.into()]);
    }

    /// Compares the rates of two entrants, if both ran.
    pub fn ratio(&mut self, workload: &str, scores: &[Score], [one, other]: [&str; 2], least: f64) {
        let score = |name| scores.iter().find(|score| score.name == name);
        if let Some((ours, theirs)) = score(one).zip(score(other)) {
            let caveat =
                if theirs.client_was_the_limit() { ", whose client was the limit" } else { "" };
            let what = format!("{workload}: {one} against {other}{caveat}");
            self.note(&what, ours.against(theirs), Aim::AtLeast(least), "×");
        }
    }

    pub fn print(&self) {
        if !self.0.is_empty() {
            table("Targets", ["Workload", "Measured", "Target", ""], self.0.clone());
        }
    }
}

pub fn table<const N: usize>(
    title: &str,
    heads: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let rows: Vec<_> = [heads.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max)
    });
    let print = |cells: &[String; N]| {
        let padded = cells.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} "));
        println!("{}|", padded.collect::<String>());
    };
    println!("\n### {title}\n");
    print(&rows[0]);
    print(&widths.map(|width| "-".repeat(width)));
    rows[1..].iter().for_each(print);
}

/// `unit` is what the steps count, in the plural. The percentiles are of a step's time.
pub fn scores(title: &str, unit: &str, scores: &[Score]) {
    let rate = format!("{unit} a second");
    let heads = ["", &rate, "Range", "p50", "p99", "Server CPU each", "Client", "Durability"];
    let rows = scores.iter().map(|score| {
        let (rates, times, load) = (score.rates(), score.step_times(), score.client_load());
        let micros = |time: Duration| format!("{:.1} µs", time.as_secs_f64() * 1e6);
        [
            score.name.clone(),
            rounded(rates.median()),
            format!("{} to {}", rounded(rates.percentile(0)), rounded(rates.percentile(100))),
            millis(times.median()),
            millis(times.percentile(99)),
            score.server_cpu_per_unit().map_or("unknown".into(), micros),
            format!(
                "{:.0}%{}",
                load * 100.0,
                if score.client_was_the_limit() { ", the limit" } else { "" }
            ),
            score.durability.into(),
        ]
    });
    table(title, heads, rows);
}

pub fn millis(time: Duration) -> String {
    let millis = time.as_secs_f64() * 1e3;
    format!("{millis:.*} ms", if millis < 10.0 { 2 } else { 0 })
}

/// To three figures, since runs differ in the second.
pub fn rounded(number: f64) -> String {
    let unit = 10_f64.powf((number.log10().floor() - 2.0).max(0.0));
    grouped(((number / unit).round() * unit) as usize)
}

pub fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_three_figures() {
        let shown = [0.0, 7.4, 999.6, 1_004.0, 84_960.0, 1_234_567.0].map(rounded);
        assert_eq!(shown, ["0", "7", "1,000", "1,000", "85,000", "1,230,000"]);
    }
}
