//! Making, listing, configuring and removing topics.

use serde::{Deserialize, Serialize};
use serde_json::json;
use usher_domain::{
    Error, ErrorKind,
    limits::sns::LIST_RESULTS,
    topics::{TopicName, TopicSettings},
};
use usher_storage::{if_found, queues::Creation};

use super::{
    OneAttribute, Shown,
    attributes::{self, FIFO},
    flag, invalid,
    tags::{self, Tag},
};
use crate::aws::{
    Caller,
    fault::{AwsResult, Code, Fault},
    parameters::{Attributes, is_same, next_token, read_token},
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CreateTopic {
    #[serde(default)]
    name: String,
    #[serde(default)]
    attributes: Attributes,
    #[serde(default)]
    tags: Vec<Tag>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Located {
    topic_arn: String,
}

pub async fn create_topic(caller: &Caller<'_>, input: CreateTopic) -> AwsResult<Located> {
    let CreateTopic { name, attributes: mut given, tags } = input;
    let name = TopicName::try_from(name).map_err(|_| invalid("Topic Name"))?;
    match (name.is_fifo(), given.remove(FIFO).map_or(Ok(false), |value| flag(FIFO, &value))?) {
        (true, false) => return Err(invalid("Topic Name")),
        (false, true) => return Err(invalid("Fifo Topic names must end with .fifo")),
        _ => {}
    }
    let apply = |settings: &mut TopicSettings| {
        given.iter().try_for_each(|(key, value)| {
            match attributes::apply(&name, settings, key, value)? {
                true => Ok(()),
                false => Err(invalid(format!("Attributes Reason: Unknown attribute {key}"))),
            }
        })
    };
    let mut settings = TopicSettings::default();
    apply(&mut settings)?;
    tags::add(&mut settings, &tags)?;

    let creation = caller.tenant.topic_in_reach(name.clone())?.create(&settings).await;
    if let Creation::Existed(topic) =
        creation.map_err(|error| at_quota(Code::TopicLimitExceeded, error))?
    {
        let mut wanted = topic.clone();
        apply(&mut wanted.settings)?;
        let [has, wants] = [&topic, &wanted].map(|topic| {
            let unshown = attributes::UNSHOWN_DEFAULTS
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
            Attributes::from_iter(unshown.into_iter().chain(attributes::show(caller, topic)))
        });
        if given.keys().any(|key| !is_same(has.get(key), wants.get(key))) {
            return Err(invalid(
                "Attributes Reason: Topic already exists with different attributes",
            ));
        }
        if settings
            .sns
            .tags
            .iter()
            .any(|(key, value)| topic.settings.sns.tags.get(key) != Some(value))
        {
            return Err(invalid("Tags Reason: Topic already exists with different tags"));
        }
    }
    Ok(Located { topic_arn: caller.own_topic_arn(&name) })
}

pub fn at_quota(code: Code, cause: Error) -> Fault {
    if cause.kind == ErrorKind::QuotaExceeded { Fault { code, cause } } else { cause.into() }
}

pub async fn delete_topic(caller: &Caller<'_>, input: OneAttribute) -> AwsResult<()> {
    let topic = caller.topic(input.topic_arn.as_deref())?;
    if if_found(topic.delete().await)?.is_some() {
        caller.audit("delete_topic", json!({"topic": topic.name()}));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct List {
    pub topic_arn: Option<String>,
    pub next_token: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TopicList {
    topics: Vec<Located>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

pub async fn list_topics(caller: &Caller<'_>, input: List) -> AwsResult<TopicList> {
    let after: Option<TopicName> = read_token(input.next_token.as_deref())?;
    let mut names = caller.tenant.topic_names().await?;
    names.retain(|name| Some(name) > after.as_ref());
    let has_more = names.len() > LIST_RESULTS;
    names.truncate(LIST_RESULTS);
    Ok(TopicList {
        topics: names
            .iter()
            .map(|name| Located { topic_arn: caller.own_topic_arn(name) })
            .collect(),
        next_token: names.last().filter(|_| has_more).map(next_token),
    })
}

pub async fn get_topic_attributes(caller: &Caller<'_>, input: OneAttribute) -> AwsResult<Shown> {
    let topic = caller.topic(input.topic_arn.as_deref())?.describe().await?;
    Ok(Shown { attributes: attributes::show(caller, &topic) })
}

pub async fn set_topic_attributes(caller: &Caller<'_>, input: OneAttribute) -> AwsResult<()> {
    let OneAttribute { topic_arn, attribute_name: name, attribute_value: value, .. } = input;
    let topic = caller.topic(topic_arn.as_deref())?;
    let set = |settings: &mut TopicSettings| {
        let is_known = attributes::apply(topic.name(), settings, &name, &value)?;
        is_known.then_some(()).ok_or_else(|| invalid("AttributeName"))
    };
    topic.configure(set).await.map(drop)
}
