//! Deleting messages and changing their visibility.

use serde::Deserialize;
use usher_domain::{Error, ErrorKind, limits::VisibilitySeconds, queues::Dialect};
use usher_storage::queues::{QueueStore, merge_outcomes};

use crate::aws::{
    Caller,
    batch::{self, Batch, HasId, Results},
    fault::{AwsResult, Fault},
    parameters::required,
    wire::Number,
};

/// A whole request, or one entry of a batch.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WithReceipt {
    #[serde(default)]
    id: String,
    queue_url: Option<String>,
    receipt_handle: Option<String>,
    visibility_timeout: Option<Number>,
}

pub fn visibility(seconds: Number) -> AwsResult<VisibilitySeconds> {
    Ok(VisibilitySeconds::new(seconds.0).map_err(|error| error.at("VisibilityTimeout"))?)
}

pub async fn delete_message(caller: &Caller<'_>, mut input: WithReceipt) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    input.receipt_handle = Some(required("ReceiptHandle", input.receipt_handle)?);
    batch::only(delete_all(&queue, &[input]).await?)
}

pub async fn delete_message_batch(
    caller: &Caller<'_>,
    input: Batch<WithReceipt>,
) -> AwsResult<Results<()>> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let (ids, entries) = input.split()?;
    Ok(ids.results(delete_all(&queue, &entries).await?))
}

pub async fn change_visibility(caller: &Caller<'_>, mut input: WithReceipt) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    input.receipt_handle = Some(required("ReceiptHandle", input.receipt_handle)?);
    batch::only(change_all(&queue, &[input]).await?)
}

pub async fn change_visibility_batch(
    caller: &Caller<'_>,
    input: Batch<WithReceipt>,
) -> AwsResult<Results<()>> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let (ids, entries) = input.split()?;
    Ok(ids.results(change_all(&queue, &entries).await?))
}

impl HasId for WithReceipt {
    fn id(&self) -> &str {
        &self.id
    }
}

impl WithReceipt {
    fn handle(&self) -> &str {
        self.receipt_handle.as_deref().unwrap_or_default()
    }

    /// In SQS's own words, which clients look for.
    fn explain(&self, error: Error) -> Fault {
        let handle = self.handle();
        let invalid = |reason| {
            format!("Value {handle} for parameter ReceiptHandle is invalid. Reason: {reason}.")
        };
        let message = match error.kind {
            ErrorKind::InvalidReceipt => format!(
                "The input receipt handle \"{handle:.1024}\" is not a valid receipt handle."
            ),
            ErrorKind::StaleReceipt => invalid("The receipt handle has expired"),
            ErrorKind::MessageNotFound => {
                invalid("Message does not exist or is not available for visibility timeout change")
            }
            _ => return error.into(),
        };
        Fault::from(error).saying(message)
    }
}

async fn delete_all(queue: &QueueStore, entries: &[WithReceipt]) -> AwsResult<Vec<AwsResult<()>>> {
    let outcomes =
        queue.delete_messages(entries.iter().map(WithReceipt::handle), Dialect::Sqs).await?;
    Ok(explain_each(outcomes, entries.iter()).collect())
}

async fn change_all(queue: &QueueStore, entries: &[WithReceipt]) -> AwsResult<Vec<AwsResult<()>>> {
    let (mut changes, mut checks) = (Vec::new(), Vec::new());
    for entry in entries {
        let timeout = entry.visibility_timeout.ok_or_else(|| Fault::missing("VisibilityTimeout"));
        checks.push(
            timeout.and_then(visibility).map(|timeout| changes.push((entry.handle(), timeout))),
        );
    }
    let outcomes = queue.change_visibility(changes, Dialect::Sqs).await?;
    let passed = Vec::from_iter(
        entries.iter().zip(&checks).filter_map(|(entry, check)| check.is_ok().then_some(entry)),
    );
    Ok(merge_outcomes(checks, explain_each(outcomes, passed.into_iter())))
}

fn explain_each<'a>(
    outcomes: Vec<Result<(), Error>>,
    entries: impl Iterator<Item = &'a WithReceipt>,
) -> impl Iterator<Item = AwsResult<()>> {
    outcomes
        .into_iter()
        .zip(entries)
        .map(|(outcome, entry)| outcome.map_err(|error| entry.explain(error)))
}
