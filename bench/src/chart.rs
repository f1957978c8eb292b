//! A bar for each system in each workload, all on one scale.

use askama::Template;

use crate::{measure::Score, report::rounded};

const TOP: usize = 44;
const ROW: usize = 22;
const LONGEST_BAR: f64 = 470.0;

#[derive(Template)]
#[template(path = "chart.svg")]
struct Chart<'a> {
    groups: Vec<Group<'a>>,
    height: usize,
}

struct Group<'a> {
    title: &'a str,
    y: usize,
    bars: Vec<Bar<'a>>,
}

struct Bar<'a> {
    score: &'a Score,
    y: usize,
    rate: String,
    /// The lengths for the slowest run, the median and the fastest.
    lengths: [usize; 3],
}

pub fn svg(workloads: &[(String, Vec<Score>)]) -> askama::Result<String> {
    let all = workloads.iter().flat_map(|(_, scores)| scores);
    let fastest = all.map(|score| score.rates().percentile(100)).fold(1.0, f64::max);
    let mut chart = Chart { groups: Vec::new(), height: TOP };
    for (title, scores) in workloads {
        let bars = scores.iter().zip(1..).map(|(score, row)| {
            let rates = score.rates();
            let length = |percent| (rates.percentile(percent) / fastest * LONGEST_BAR) as usize;
            Bar {
                score,
                y: row * ROW,
                rate: rounded(rates.median()),
                lengths: [0, 50, 100].map(length),
            }
        });
        chart.groups.push(Group { title, y: chart.height, bars: bars.collect() });
        chart.height += (scores.len() + 1) * ROW + ROW / 2;
    }
    chart.render()
}
