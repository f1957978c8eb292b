use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use usher_domain::{limits::sqs::TAGS, queues::QueueSettings};

use super::QueueOnly;
use crate::aws::{
    Caller,
    fault::{AwsResult, Fault},
    parameters::check_tag,
};

pub type Tags = BTreeMap<String, String>;

pub fn add(settings: &mut QueueSettings, tags: &Tags) -> AwsResult<()> {
    tags.iter().try_for_each(check_tag)?;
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

pub async fn tag_queue(caller: &Caller<'_>, input: ChangeTags) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let tags = input.tags.filter(|tags| !tags.is_empty()).ok_or_else(|| Fault::missing("Tags"))?;
    queue.configure(|settings| add(settings, &tags)).await.map(drop)
}

pub async fn untag_queue(caller: &Caller<'_>, input: ChangeTags) -> AwsResult<()> {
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

pub async fn list_queue_tags(caller: &Caller<'_>, input: QueueOnly) -> AwsResult<Listed> {
    let queue = caller.queue(input.queue_url.as_deref())?.describe().await?;
    Ok(Listed { tags: queue.settings.sqs.tags })
}
