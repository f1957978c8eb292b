//! `AddPermission` and `RemovePermission`. They invite nobody: a topic's `subscribers` does that.

use serde::Deserialize;
use usher_domain::{limits::sns::DOCUMENT_BYTES, topics::TopicSettings};
use usher_storage::topics::TopicStore;

use super::{
    attributes::{OWNERS_ACTIONS, default_policy},
    invalid,
};
use crate::aws::{
    Caller,
    fault::AwsResult,
    parameters::required,
    policy::{self, POLICY, Policy},
};

const FURTHER_ACTIONS: [&str; 2] = ["Receive", "ListTagsForResource"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Permission {
    topic_arn: Option<String>,
    label: Option<String>,
    #[serde(rename = "AWSAccountIds", default)]
    accounts: Vec<String>,
    #[serde(default)]
    actions: Vec<String>,
}

pub async fn add_permission(caller: &Caller<'_>, input: Permission) -> AwsResult<()> {
    let Permission { topic_arn, label, accounts, actions } = input;
    let (topic, label) = (caller.topic(topic_arn.as_deref())?, required("Label", label)?);
    if accounts.is_empty() || actions.is_empty() {
        return Err(invalid(if actions.is_empty() { "ActionName" } else { "AWSAccountId" }));
    }
    let is_known =
        |action: &String| OWNERS_ACTIONS.iter().chain(&FURTHER_ACTIONS).any(|one| one == action);
    if !actions.iter().all(is_known) {
        return Err(invalid("Policy statement action out of service scope!"));
    }
    let actions = actions.iter().map(|action| format!("SNS:{action}")).collect();
    let statement =
        policy::permission(&label, &accounts, actions, &caller.own_topic_arn(topic.name()))?;
    let add = |policy: &mut Policy| {
        policy.add(&statement).then_some(()).ok_or_else(|| invalid("Statement already exists"))
    };
    edit_policy(caller, &topic, add).await
}

pub async fn remove_permission(caller: &Caller<'_>, input: Permission) -> AwsResult<()> {
    let (topic, label) =
        (caller.topic(input.topic_arn.as_deref())?, required("Label", input.label)?);
    let remove = |policy: &mut Policy| {
        policy.remove(&label);
        Ok(())
    };
    edit_policy(caller, &topic, remove).await
}

async fn edit_policy(
    caller: &Caller<'_>,
    topic: &TopicStore,
    edit: impl Fn(&mut Policy) -> AwsResult<()>,
) -> AwsResult<()> {
    let change = |TopicSettings { sns, .. }: &mut TopicSettings| {
        let mut policy = Policy::read(sns.inert.get(POLICY), default_policy(caller, topic.name()));
        edit(&mut policy)?;
        sns.inert.insert(POLICY.to_owned(), policy.write(DOCUMENT_BYTES)?);
        Ok(())
    };
    topic.configure(change).await.map(drop)
}
