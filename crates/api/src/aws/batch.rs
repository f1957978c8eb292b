//! What the batch operations share.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use usher_domain::limits::sqs::BATCH_ITEMS;

use super::{
    fault::{AwsResult, Code},
    parameters::is_identifier,
    wire::Entries,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Batch<T> {
    pub queue_url: Option<String>,
    pub topic_arn: Option<String>,
    #[serde(default = "Entries::default")]
    entries: Entries<T>,
}

/// What a batch is made of.
pub trait HasId {
    fn id(&self) -> &str;
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Entry<T> {
    id: String,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failure {
    id: String,
    code: &'static str,
    message: String,
    sender_fault: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Results<T> {
    successful: Vec<Entry<T>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed: Option<Vec<Failure>>,
}

impl<T> Results<T> {
    /// SQS leaves out an empty list of failures, and SNS does not.
    pub fn with_empty_failures(self) -> Self {
        Self { failed: Some(self.failed.unwrap_or_default()), ..self }
    }
}

/// A batch's ids, in order.
pub struct Ids(Vec<String>);

impl<T: HasId> Batch<T> {
    pub fn split(self) -> AwsResult<(Ids, Vec<T>)> {
        let Entries { kept, count } = self.entries;
        if count == 0 {
            return Err(Code::EmptyBatch.because("a batch must have at least one entry"));
        }
        if count > BATCH_ITEMS {
            return Err(Code::TooManyEntries
                .because(format!("a batch may have {BATCH_ITEMS} entries, not {count}")));
        }
        let mut seen = BTreeSet::new();
        for id in kept.iter().map(T::id) {
            if !is_identifier(id) {
                return Err(Code::InvalidEntryId
                    .because("an entry's Id must be 1 to 80 letters, digits, '-' and '_'"));
            }
            if !seen.insert(id) {
                return Err(Code::IdsNotDistinct.because(format!("Id {id} is repeated")));
            }
        }
        Ok((Ids(kept.iter().map(|entry| entry.id().to_owned()).collect()), kept))
    }
}

impl Ids {
    pub fn results<T>(self, outcomes: impl IntoIterator<Item = AwsResult<T>>) -> Results<T> {
        let mut results = Results { successful: Vec::new(), failed: None };
        for (id, outcome) in self.0.into_iter().zip(outcomes) {
            match outcome {
                Ok(fields) => results.successful.push(Entry { id, fields }),
                Err(fault) => results.failed.get_or_insert_default().push(Failure {
                    id,
                    code: fault.code.query_code(),
                    message: fault.message().into_owned(),
                    sender_fault: fault.code.is_senders(),
                }),
            }
        }
        results
    }
}

/// The outcome of an operation that is a batch of one.
pub fn only<T>(mut outcomes: Vec<AwsResult<T>>) -> AwsResult<T> {
    outcomes.pop().ok_or_else(|| usher_domain::Error::internal("a call had no outcome"))?
}
