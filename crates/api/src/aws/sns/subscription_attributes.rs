//! A subscription's settings as SNS's attributes.

use serde::Deserialize;
use usher_domain::{
    queues::QueueArn,
    topics::{FilterScope, Subscription, SubscriptionSettings},
};

use super::{
    attributes::{DELIVERY_POLICY, document, set_or_clear},
    flag, invalid,
};
use crate::aws::{Caller, fault::AwsResult, parameters::Attributes};

pub const ENDPOINT: &str = "Endpoint";
pub const PRINCIPAL: &str = "SubscriptionPrincipal";
pub const SCOPE: &str = "FilterPolicyScope";
const SCOPES: [(&str, FilterScope); 2] =
    [("MessageAttributes", FilterScope::Attributes), ("MessageBody", FilterScope::Body)];

/// The five that a list has too. A topic's owner is not told another tenant's queue.
pub fn summary(caller: &Caller<'_>, subscription: &Subscription) -> Attributes {
    let Subscription { topic, topic_owner, subscriber, settings, .. } = subscription;
    let queue = settings.as_ref().map_or("*", |settings| settings.queue.as_str());
    let given = settings.as_ref().and_then(|settings| settings.inert.get(ENDPOINT)).cloned();
    let summary = [
        ("SubscriptionArn", caller.subscription_arn(subscription)),
        ("TopicArn", caller.topic_arn(topic_owner, topic)),
        ("Owner", subscriber.to_string()),
        ("Protocol", "sqs".to_owned()),
        (
            ENDPOINT,
            given.unwrap_or(format!("arn:aws:sqs:{}:{subscriber}:{queue}", caller.call.region)),
        ),
    ];
    summary.map(|(name, value)| (name.to_owned(), value)).into()
}

pub fn show(caller: &Caller<'_>, subscription: &Subscription) -> Attributes {
    let mut shown = summary(caller, subscription);
    let fixed = [
        (PRINCIPAL, format!("arn:aws:iam::{}:root", subscription.subscriber)),
        ("PendingConfirmation", false.to_string()),
        ("ConfirmationWasAuthenticated", true.to_string()),
    ];
    shown.extend(fixed.map(|(name, value)| (name.to_owned(), value)));
    shown.extend(subscription.settings.iter().flat_map(settable));
    shown
}

pub fn settable(settings: &SubscriptionSettings) -> Attributes {
    let mut shown = settings.inert.clone();
    shown.insert("RawMessageDelivery".to_owned(), settings.raw_delivery.to_string());
    if let Some(policy) = &settings.filter_policy {
        shown.insert("FilterPolicy".to_owned(), policy.clone());
        let scope = SCOPES.iter().find(|(_, scope)| *scope == settings.filter_scope);
        shown.extend(scope.map(|(word, _)| (SCOPE.to_owned(), (*word).to_owned())));
    }
    shown
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RedrivePolicy {
    dead_letter_target_arn: String,
}

/// Returns false if there is no such attribute that can be set.
pub fn apply(
    caller: &Caller<'_>,
    settings: &mut SubscriptionSettings,
    name: &str,
    value: &str,
) -> AwsResult<bool> {
    match name {
        "RawMessageDelivery" => settings.raw_delivery = flag(name, value)?,
        "FilterPolicy" => settings.set_filter_policy(Some(value)),
        SCOPE => {
            let found = SCOPES.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
            let refusal = || invalid(format!("{SCOPE}: must be MessageAttributes or MessageBody"));
            settings.filter_scope = found.ok_or_else(refusal)?.1;
        }
        "RedrivePolicy" => {
            let value = document(name, value)?;
            let arn = Some(value).filter(|text| !text.is_empty()).map(|text| {
                let policy = serde_json::from_str::<RedrivePolicy>(text).ok();
                let arn = policy
                    .and_then(|policy| policy.dead_letter_target_arn.parse::<QueueArn>().ok());
                arn.filter(|arn| arn.account == *caller.tenant.id()).ok_or_else(|| {
                    invalid(
                        "RedrivePolicy: deadLetterTargetArn must be the ARN of one of your queues",
                    )
                })
            });
            settings.dead_letter_queue = arn.transpose()?.map(|arn| arn.queue);
            set_or_clear(&mut settings.inert, name, value);
        }
        DELIVERY_POLICY => set_or_clear(&mut settings.inert, name, document(name, value)?),
        _ => return Ok(false),
    }
    Ok(true)
}

/// The store checks this too, but does not speak of it as SNS does.
pub fn check_filter(settings: &SubscriptionSettings) -> AwsResult<()> {
    settings.filter().map(drop).map_err(|error| invalid(format!("FilterPolicy: {error}")))
}
