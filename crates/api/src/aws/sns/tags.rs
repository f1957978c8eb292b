use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use usher_domain::{ErrorKind, limits::sns::TAGS, topics::TopicSettings};
use usher_storage::topics::TopicStore;

use super::invalid;
use crate::aws::{
    Caller,
    fault::{AwsResult, Code, Fault},
    parameters::check_tag,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

pub fn add(settings: &mut TopicSettings, tags: &[Tag]) -> AwsResult<()> {
    if BTreeSet::from_iter(tags.iter().map(|tag| &tag.key)).len() < tags.len() {
        return Err(invalid("Duplicated keys are not allowed."));
    }
    for Tag { key, value } in tags {
        check_tag((key, value))?;
        settings.sns.tags.insert(key.clone(), value.clone());
    }
    if settings.sns.tags.len() > TAGS {
        return Err(Code::TagLimitExceeded.because(format!("a topic may have {TAGS} tags")));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Resource {
    resource_arn: Option<String>,
    #[serde(default)]
    tags: Vec<Tag>,
    #[serde(default)]
    tag_keys: Vec<String>,
}

/// SDKs expect an element for the result, though it is empty.
#[derive(Serialize)]
pub struct Done {}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listed {
    tags: Vec<Tag>,
}

impl Resource {
    /// These calls have an error of their own for a topic that does not exist.
    async fn on_topic<T>(
        &self,
        caller: &Caller<'_>,
        work: impl AsyncFnOnce(TopicStore) -> AwsResult<T>,
    ) -> AwsResult<T> {
        let arn = caller.read_topic_arn("ResourceArn", self.resource_arn.as_deref())?;
        let outcome = async { work(caller.own_topic(arn)?).await }.await;
        outcome.map_err(|fault: Fault| match fault.cause.kind {
            ErrorKind::TopicNotFound => {
                Code::SnsResourceNotFound.because("Resource does not exist")
            }
            _ => fault,
        })
    }
}

pub async fn tag_resource(caller: &Caller<'_>, input: Resource) -> AwsResult<Done> {
    let tag = |settings: &mut TopicSettings| add(settings, &input.tags);
    input.on_topic(caller, async |topic| topic.configure(tag).await.map(|_| Done {})).await
}

pub async fn untag_resource(caller: &Caller<'_>, input: Resource) -> AwsResult<Done> {
    let untag = |settings: &mut TopicSettings| {
        settings.sns.tags.retain(|key, _| !input.tag_keys.contains(key));
        Ok(())
    };
    input.on_topic(caller, async |topic| topic.configure(untag).await.map(|_| Done {})).await
}

pub async fn list_tags_for_resource(caller: &Caller<'_>, input: Resource) -> AwsResult<Listed> {
    let topic = input.on_topic(caller, async |topic| Ok(topic.describe().await?)).await?;
    let tags = topic.settings.sns.tags.into_iter().map(|(key, value)| Tag { key, value });
    Ok(Listed { tags: tags.collect() })
}
