//! `usher topic`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use usher_client::{Client, Method, Url};
use usher_domain::{tenants::TenantId, topics::TopicName};

use super::{
    Assignments,
    output::{Consent, Output},
};

#[derive(Subcommand)]
pub enum TopicCommand {
    /// Create a topic, with attributes such as retentionSeconds=86400
    Create {
        topic: TopicName,
        #[command(flatten)]
        attributes: Assignments,
    },
    /// List topics with their counts
    List {
        /// A substring, or a glob
        pattern: Option<String>,
    },
    /// Show a topic's attributes and counts
    Show { topic: TopicName },
    /// Change a topic's attributes
    Set {
        topic: TopicName,
        #[command(flatten)]
        attributes: Assignments,
    },
    /// Let another tenant subscribe
    Invite { topic: TopicName, tenant_id: TenantId },
    /// Withdraw an invitation, which ends that tenant's subscriptions
    Uninvite {
        topic: TopicName,
        tenant_id: TenantId,
        #[command(flatten)]
        consent: Consent,
    },
    /// List a topic's subscriptions with their lag
    Subscriptions { topic: TopicName },
    /// End one of a topic's subscriptions
    Unsubscribe {
        topic: TopicName,
        subscription_id: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give up on spilled messages whose objects are missing or damaged
    SkipUnreadable {
        topic: TopicName,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a topic. What was published is still delivered
    Delete {
        topic: TopicName,
        #[command(flatten)]
        consent: Consent,
    },
}

impl TopicCommand {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let all = client.url("api/v1/topics", &[]);
        let url = |topic: &TopicName, route: &str| {
            client.url(&format!("api/v1/topics/{{}}{route}"), &[topic.as_str()])
        };
        match self {
            Self::Create { topic, attributes } => {
                let request = json!({"topicName": topic, "attributes": attributes.object()});
                output.record(&client.post(all, &request).await?)
            }
            Self::List { pattern } => {
                let columns = [
                    ("NAME", "/topicName"),
                    ("SUBSCRIPTIONS", "/stats/subscriptions"),
                    ("PENDING", "/stats/pending"),
                    ("OLDEST (S)", "/stats/oldestAgeSeconds"),
                    ("PUBLISHED", "/totals/published"),
                ];
                output.list(&client.list(all, "topics", pattern.as_deref()).await?, &columns)
            }
            Self::Show { topic } => output.record(&client.get(url(&topic, "")).await?),
            Self::Set { topic, attributes } => {
                output.record(&set(client, url(&topic, ""), attributes.object()).await?)
            }
            Self::Invite { topic, tenant_id } => {
                output.record(&set_invited(client, url(&topic, ""), &tenant_id, true).await?)
            }
            Self::Uninvite { topic, tenant_id, consent } => {
                consent.obtain(&format!("End all of {tenant_id}'s subscriptions to '{topic}'?"))?;
                output.record(&set_invited(client, url(&topic, ""), &tenant_id, false).await?)
            }
            Self::Subscriptions { topic } => {
                let columns = [
                    ("ID", "/subscriptionId"),
                    ("SUBSCRIBER", "/subscriber"),
                    ("QUEUE", "/queueName"),
                    ("PENDING", "/pending"),
                    ("OLDEST (S)", "/oldestAgeSeconds"),
                    ("EXPIRED", "/expired"),
                ];
                output.list(
                    &client.list(url(&topic, "/subscriptions"), "subscriptions", None).await?,
                    &columns,
                )
            }
            Self::Unsubscribe { topic, subscription_id: id, consent } => {
                consent.obtain(&format!("End the subscription {id} to '{topic}'?"))?;
                Ok(client
                    .delete(client.url("api/v1/topics/{}/subscriptions/{}", &[topic.as_str(), &id]))
                    .await?)
            }
            Self::SkipUnreadable { topic, consent } => {
                consent.obtain(&format!(
                    "Give up on the messages of '{topic}' that cannot be read?"
                ))?;
                Ok(client.post(url(&topic, "/skip-unreadable"), &json!({})).await.map(drop)?)
            }
            Self::Delete { topic, consent } => {
                consent.obtain(&format!("Delete the topic '{topic}' with its subscriptions?"))?;
                Ok(client.delete(url(&topic, "")).await?)
            }
        }
    }
}

async fn set(client: &Client, topic: Url, attributes: Value) -> Result<Value> {
    Ok(client.call(Method::PATCH, topic, &json!({"attributes": attributes})).await?)
}

async fn set_invited(
    client: &Client,
    topic: Url,
    tenant: &TenantId,
    is_invited: bool,
) -> Result<Value> {
    let current = client.get(topic.clone()).await?;
    let subscribers = current["attributes"]["subscribers"].as_array().into_iter().flatten();
    let others = subscribers.filter_map(Value::as_str).filter(|id| *id != tenant.as_str());
    let subscribers = Value::from_iter(others.chain(is_invited.then_some(tenant.as_str())));
    set(client, topic, json!({"subscribers": subscribers})).await
}
