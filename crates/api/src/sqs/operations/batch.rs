//! What the three batch operations share.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use usher_domain::limits::sqs::BATCH_ITEMS;

use super::is_identifier;
use crate::sqs::{
    fault::{Code, SqsResult},
    wire::Entries,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Batch<T> {
    pub queue_url: Option<String>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed: Vec<Failure>,
}

/// A batch's ids, in order.
pub struct Ids(Vec<String>);

impl<T: HasId> Batch<T> {
    pub fn split(self) -> SqsResult<(Ids, Vec<T>)> {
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
    pub fn results<T>(self, outcomes: impl IntoIterator<Item = SqsResult<T>>) -> Results<T> {
        let mut results = Results { successful: Vec::new(), failed: Vec::new() };
        for (id, outcome) in self.0.into_iter().zip(outcomes) {
            match outcome {
                Ok(fields) => results.successful.push(Entry { id, fields }),
                Err(fault) => results.failed.push(Failure {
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
pub fn only<T>(mut outcomes: Vec<SqsResult<T>>) -> SqsResult<T> {
    outcomes.pop().ok_or_else(|| usher_domain::Error::internal("a call had no outcome"))?
}
