//! `usher subscription`.

use anyhow::Result;
use clap::Subcommand;
use usher_client::{Client, Method};
use usher_domain::queues::QueueName;

use super::{
    Assignments,
    output::{Consent, Output},
};

#[derive(Subcommand)]
pub enum SubscriptionCommand {
    /// Subscribe a queue, with settings such as filterPolicy='{"region": ["eu"]}'
    Create {
        /// One of your own; or another tenant's, as TENANT_ID:NAME or by its ARN
        topic: String,
        queue: QueueName,
        #[command(flatten)]
        settings: Assignments,
    },
    /// List your subscriptions with their lag
    List,
    /// Show a subscription's settings and lag
    Show { subscription_id: String },
    /// Change filterPolicy, filterPolicyScope or rawDelivery
    Set {
        subscription_id: String,
        #[command(flatten)]
        settings: Assignments,
    },
    /// End a subscription. What still waits for it is not delivered
    Delete {
        subscription_id: String,
        #[command(flatten)]
        consent: Consent,
    },
}

impl SubscriptionCommand {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let all = client.url("api/v1/subscriptions", &[]);
        let url = |id: &str| client.url("api/v1/subscriptions/{}", &[id]);
        match self {
            Self::Create { topic, queue, settings } => {
                let mut request = settings.object();
                (request["topic"], request["queueName"]) = (topic.into(), queue.as_str().into());
                output.record(&client.post(all, &request).await?)
            }
            Self::List => {
                let columns = [
                    ("ID", "/subscriptionId"),
                    ("OWNER", "/topicOwner"),
                    ("TOPIC", "/topicName"),
                    ("QUEUE", "/queueName"),
                    ("PENDING", "/pending"),
                    ("OLDEST (S)", "/oldestAgeSeconds"),
                    ("OBSTACLE", "/obstacle"),
                ];
                output.list(&client.list(all, "subscriptions", None).await?, &columns)
            }
            Self::Show { subscription_id } => {
                output.record(&client.get(url(&subscription_id)).await?)
            }
            Self::Set { subscription_id, settings } => output.record(
                &client.call(Method::PATCH, url(&subscription_id), &settings.object()).await?,
            ),
            Self::Delete { subscription_id, consent } => {
                consent.obtain(&format!("End the subscription {subscription_id}?"))?;
                Ok(client.delete(url(&subscription_id)).await?)
            }
        }
    }
}
