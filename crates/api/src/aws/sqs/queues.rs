//! Making, finding, configuring and removing queues.

use serde::{Deserialize, Serialize};
use serde_json::json;
use usher_domain::{limits, queues::QueueName};
use usher_storage::queues::{CatalogEntry, Creation};

use super::{
    QueueOnly, attributes,
    tags::{self, Tags},
};
use crate::aws::{
    Caller,
    fault::{AwsResult, Code, Fault},
    parameters::{Attributes, is_same, next_token, read_token, required},
    wire::Number,
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Located {
    queue_url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CreateQueue {
    queue_name: Option<String>,
    attributes: Option<Attributes>,
    #[serde(alias = "tags")]
    tags: Option<Tags>,
}

pub async fn create_queue(caller: &Caller<'_>, input: CreateQueue) -> AwsResult<Located> {
    let name = input.queue_name.ok_or_else(|| Fault::missing("QueueName"))?;
    let name = QueueName::try_from(name).map_err(|error| error.at("QueueName"))?;
    let given = input.attributes.unwrap_or_default();
    if name.is_fifo()
        != given.get("FifoQueue").is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
    {
        return Err(Fault::invalid("a name must end in .fifo if, and only if, FifoQueue is true"));
    }
    let mut settings = attributes::defaults_for(&name);
    attributes::apply(&name, &mut settings, &given)?;
    tags::add(&mut settings, &input.tags.unwrap_or_default())?;

    if let Creation::Existed(queue) =
        caller.tenant.queue_in_reach(name.clone())?.create(&settings).await?
    {
        let mut wanted = queue.clone();
        attributes::apply(&name, &mut wanted.settings, &given)?;
        let (has, wants) = (attributes::show(caller, &queue), attributes::show(caller, &wanted));
        // Equal settings can read differently, as when ARNs differ only in their regions.
        if wanted.settings != queue.settings
            && let Some(differing) =
                given.keys().find(|name| !is_same(has.get(*name), wants.get(*name)))
        {
            return Err(Code::QueueNameExists.because(format!(
                "A queue already exists with the same name and a different value for attribute {differing}"
            )));
        }
    }
    Ok(Located { queue_url: caller.url_of(&name) })
}

#[derive(Deserialize)]
pub struct GetQueueUrl {
    #[serde(rename = "QueueName")]
    name: Option<String>,
    #[serde(rename = "QueueOwnerAWSAccountId")]
    owner: Option<String>,
}

pub async fn get_queue_url(caller: &Caller<'_>, input: GetQueueUrl) -> AwsResult<Located> {
    let owner = input.owner.filter(|owner| !owner.is_empty());
    let queue = caller.own_queue(&required("QueueName", input.name)?, owner.as_deref())?;
    Ok(Located { queue_url: caller.url_of(&queue.describe().await?.name) })
}

pub async fn delete_queue(caller: &Caller<'_>, input: QueueOnly) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    queue.delete().await?;
    caller.audit("delete_queue", json!({"queue": queue.name()}));
    Ok(())
}

pub async fn purge_queue(caller: &Caller<'_>, input: QueueOnly) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    queue.purge().await?;
    caller.audit("purge_queue", json!({"queue": queue.name()}));
    // To SQS, messages that wait for a missing dead-letter queue are still this queue's.
    if queue.describe().await?.settings.sqs.dead_letters_on_receive {
        queue.purge_dead_letters().await?;
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ListQueues {
    queue_url: Option<String>,
    queue_name_prefix: Option<String>,
    max_results: Option<Number>,
    next_token: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct QueueList {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    queue_urls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

#[derive(Serialize)]
pub struct SourceList {
    #[serde(rename = "queueUrls")]
    queue_urls: Vec<String>,
    #[serde(rename = "NextToken", skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

impl ListQueues {
    async fn page(
        &self,
        caller: &Caller<'_>,
        keep: impl Fn(&CatalogEntry) -> bool,
    ) -> AwsResult<QueueList> {
        let range = limits::sqs::LIST_RESULTS;
        let limit =
            self.max_results.map_or(Ok(*range.end()), |limit| limit.within("MaxResults", range))?;
        let after: Option<QueueName> = read_token(self.next_token.as_deref())?;
        let mut entries = caller.tenant.queue_catalog().await?;
        entries.retain(|entry| keep(entry) && Some(&entry.name) > after.as_ref());
        let has_more = entries.len() > limit as usize && self.max_results.is_some();
        entries.truncate(limit as usize);
        Ok(QueueList {
            queue_urls: entries.iter().map(|entry| caller.url_of(&entry.name)).collect(),
            next_token: entries.last().filter(|_| has_more).map(|last| next_token(&last.name)),
        })
    }
}

pub async fn list_queues(caller: &Caller<'_>, input: ListQueues) -> AwsResult<QueueList> {
    let prefix = input.queue_name_prefix.as_deref().unwrap_or_default();
    input.page(caller, |entry| entry.name.as_str().starts_with(prefix)).await
}

pub async fn list_dead_letter_source_queues(
    caller: &Caller<'_>,
    input: ListQueues,
) -> AwsResult<SourceList> {
    let target = Some(caller.queue(input.queue_url.as_deref())?.describe().await?.name);
    let QueueList { queue_urls, next_token } =
        input.page(caller, |entry| entry.dead_letter_target == target).await?;
    Ok(SourceList { queue_urls, next_token })
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct GetQueueAttributes {
    queue_url: Option<String>,
    attribute_names: Option<Vec<String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Shown {
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    attributes: Attributes,
}

pub async fn get_queue_attributes(
    caller: &Caller<'_>,
    input: GetQueueAttributes,
) -> AwsResult<Shown> {
    let queue = caller.queue(input.queue_url.as_deref())?.describe().await?;
    let attributes =
        attributes::select(caller, &queue, &input.attribute_names.unwrap_or_default())?;
    Ok(Shown { attributes })
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct SetQueueAttributes {
    queue_url: Option<String>,
    attributes: Option<Attributes>,
}

pub async fn set_queue_attributes(caller: &Caller<'_>, input: SetQueueAttributes) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let given = input
        .attributes
        .filter(|given| !given.is_empty())
        .ok_or_else(|| Fault::missing("Attribute.Name"))?;
    queue.configure(|settings| attributes::apply(queue.name(), settings, &given)).await.map(drop)
}
