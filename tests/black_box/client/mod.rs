//! The Rust client, and `usher work`.

mod command;
mod producer;
mod worker;

use crate::support::*;

fn client_queue(address: &str, tenant: &Tenant, name: &str) -> usher_client::Queue {
    let client =
        usher_client::Client::new(&format!("http://{address}"), &text(&tenant.created["apiKey"]));
    client.unwrap().queue(name).unwrap()
}

impl Stack {
    fn client_queue(&self, name: &str) -> usher_client::Queue {
        client_queue(&self.server.address(), &self.tenant, name)
    }

    async fn requests_to(&self, action: &str) -> u64 {
        let (metrics, route) =
            (self.server.admin().get("/metrics").await.text, format!("/messages/{action}\""));
        let lines = metrics
            .lines()
            .filter(|line| line.starts_with("usher_http_requests_total") && line.contains(&route));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }
}

/// Each message's body and reason, by the body.
fn reasons(messages: &[Value]) -> Vec<(String, String)> {
    let mut all = Vec::from_iter(
        messages.iter().map(|one| (text(&one["messageBody"]), text(&one["lastError"]["reason"]))),
    );
    all.sort();
    all
}
