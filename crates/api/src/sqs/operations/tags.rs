use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use usher_domain::{
    limits::sqs::{TAG_KEY_CHARS, TAG_VALUE_CHARS, TAGS},
    queues::QueueSettings,
};

use super::QueueOnly;
use crate::sqs::{
    Caller,
    fault::{Fault, SqsResult},
};

pub type Tags = BTreeMap<String, String>;

pub fn add(settings: &mut QueueSettings, tags: &Tags) -> SqsResult<()> {
    let fits = |(key, value): (&String, &String)| {
        (1..=TAG_KEY_CHARS).contains(&key.chars().count())
            && value.chars().count() <= TAG_VALUE_CHARS
    };
    if !tags.iter().all(fits) {
        return Err(Fault::invalid(format!(
            "a tag's key must be 1 to {TAG_KEY_CHARS} characters, and its value at most {TAG_VALUE_CHARS}"
        )));
    }
    settings.sqs.tags.extend(tags.clone());
    if settings.sqs.tags.len() > TAGS {
        return Err(Fault::invalid(format!("a queue may have {TAGS} tags")));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ChangeTags {
    queue_url: Option<String>,
    tags: Option<Tags>,
    tag_keys: Option<Vec<String>>,
}

pub async fn tag_queue(caller: &Caller<'_>, input: ChangeTags) -> SqsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let tags = input.tags.filter(|tags| !tags.is_empty()).ok_or_else(|| Fault::missing("Tags"))?;
    queue.configure(|settings| add(settings, &tags)).await.map(drop)
}

pub async fn untag_queue(caller: &Caller<'_>, input: ChangeTags) -> SqsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let keys =
        input.tag_keys.filter(|keys| !keys.is_empty()).ok_or_else(|| Fault::missing("TagKeys"))?;
    let untag = |settings: &mut QueueSettings| {
        settings.sqs.tags.retain(|key, _| !keys.contains(key));
        Ok(())
    };
    queue.configure(untag).await.map(drop)
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listed {
    #[serde(skip_serializing_if = "Tags::is_empty")]
    tags: Tags,
}

pub async fn list_queue_tags(caller: &Caller<'_>, input: QueueOnly) -> SqsResult<Listed> {
    let queue = caller.queue(input.queue_url.as_deref())?.describe().await?;
    Ok(Listed { tags: queue.settings.sqs.tags })
}
