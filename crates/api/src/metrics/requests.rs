//! This server's requests. Every label comes from a fixed set, never from what a caller wrote.

use std::time::Duration;

use actix_web::{HttpMessage, HttpRequest, http::StatusCode};
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, TextEncoder};

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];
const SECONDS: [f64; 11] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];

/// Names a request's route when its path does not.
pub struct AwsAction(pub &'static str);

pub struct RequestMetrics {
    registry: Registry,
    counts: IntCounterVec,
    durations: HistogramVec,
}

impl RequestMetrics {
    pub fn new() -> prometheus::Result<Self> {
        let counts = Opts::new("usher_http_requests_total", "Requests that this server answered.");
        let counts = IntCounterVec::new(counts, &["method", "route", "status"])?;
        let durations = HistogramOpts::new(
            "usher_http_request_duration_seconds",
            "Time to answer, with any wait that the caller asked for.",
        );
        let durations = HistogramVec::new(durations.buckets(SECONDS.into()), &["method", "route"])?;
        let registry = Registry::new();
        registry.register(Box::new(counts.clone()))?;
        registry.register(Box::new(durations.clone()))?;
        Ok(Self { registry, counts, durations })
    }

    pub fn record(&self, request: &HttpRequest, status: StatusCode, took: Duration) {
        let method =
            METHODS.into_iter().find(|method| request.method() == *method).unwrap_or("other");
        let action = request.extensions().get::<AwsAction>().map(|action| action.0);
        let pattern = if action.is_none() { request.match_pattern() } else { None };
        let route = action.or(pattern.as_deref()).unwrap_or("unmatched");
        self.counts.with_label_values(&[method, route, status.as_str()]).inc();
        self.durations.with_label_values(&[method, route]).observe(took.as_secs_f64());
    }

    pub fn text(&self) -> prometheus::Result<String> {
        TextEncoder.encode_to_string(&self.registry.gather())
    }
}
