//! Making, listing, configuring and ending subscriptions.

use serde::{Deserialize, Serialize};
use serde_json::json;
use usher_domain::{
    ErrorKind,
    limits::sns::LIST_RESULTS,
    queues::QueueArn,
    topics::{Subscription, SubscriptionSettings},
};
use usher_storage::{queues::Creation, topics::SubscriptionStore};
use uuid::Uuid;

use super::{
    OneAttribute, Shown, invalid,
    subscription_attributes::{self as attributes, ENDPOINT, PRINCIPAL},
    topics::{List, at_quota},
};
use crate::aws::{
    Caller,
    fault::{AwsResult, Code},
    parameters::{Attributes, is_same, next_token, read_token},
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Subscribe {
    topic_arn: Option<String>,
    #[serde(default)]
    protocol: String,
    #[serde(default)]
    endpoint: String,
    #[serde(default)]
    attributes: Attributes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Subscribed {
    subscription_arn: String,
}

pub async fn subscribe(caller: &Caller<'_>, input: Subscribe) -> AwsResult<Subscribed> {
    let Subscribe { topic_arn, protocol, endpoint, attributes: given } = input;
    let topic = caller.read_topic_arn("TopicArn", topic_arn.as_deref())?;
    if !protocol.eq_ignore_ascii_case("sqs") {
        return Err(invalid(format!(
            "Protocol Reason: Usher delivers only to queues, with the protocol sqs, and not by '{protocol}'"
        )));
    }
    let queue: QueueArn = endpoint.parse().map_err(|_| invalid("SQS endpoint ARN"))?;
    if queue.account != *caller.tenant.id() {
        return Err(invalid(
            "Endpoint Reason: a queue is subscribed by its own tenant, once that is invited",
        ));
    }
    if queue.queue.is_fifo() && !topic.topic.is_fifo() {
        return Err(invalid(
            "Endpoint Reason: FIFO SQS Queues can not be subscribed to standard SNS topics",
        ));
    }
    let apply = |settings: &mut SubscriptionSettings| {
        for (name, value) in &given {
            if !attributes::apply(caller, settings, name, value)? {
                return Err(invalid(format!("Attributes Reason: Unknown attribute {name}")));
            }
        }
        Ok(())
    };
    let mut settings = SubscriptionSettings::new(queue.queue, topic.region);
    settings.raw_delivery = false;
    settings.inert =
        [(ENDPOINT.to_owned(), endpoint), (PRINCIPAL.to_owned(), caller.principal())].into();
    apply(&mut settings)?;
    attributes::check_filter(&settings)?;

    let creation = caller.tenant.subscribe((&topic.account, &topic.topic), &settings).await;
    let subscription =
        match creation.map_err(|error| at_quota(Code::SubscriptionLimitExceeded, error))? {
            Creation::Created(subscription) => subscription,
            Creation::Existed(subscription) => {
                let mut wanted = subscription.settings.clone().unwrap_or(settings);
                let has = attributes::settable(&wanted);
                apply(&mut wanted)?;
                let wants = attributes::settable(&wanted);
                if given.keys().any(|name| !is_same(has.get(name), wants.get(name))) {
                    return Err(invalid(
                        "Attributes Reason: Subscription already exists with different attributes",
                    ));
                }
                subscription
            }
        };
    Ok(Subscribed { subscription_arn: caller.subscription_arn(&subscription) })
}

/// A queue's subscription needs no confirmation, so no token was ever given out.
pub async fn confirm_subscription(caller: &Caller<'_>, input: OneAttribute) -> AwsResult<()> {
    caller.topic(input.topic_arn.as_deref())?.describe().await?;
    Err(invalid("Token"))
}

pub async fn unsubscribe(caller: &Caller<'_>, input: OneAttribute) -> AwsResult<()> {
    let end = async {
        let subscription = caller.subscription(input.subscription_arn.as_deref()).await?;
        subscription.unsubscribe().await?;
        caller.audit("unsubscribe", json!({"subscription": subscription.id()}));
        AwsResult::Ok(())
    };
    end.await.or_else(|fault| {
        (fault.cause.kind == ErrorKind::SubscriptionNotFound).then_some(()).ok_or(fault)
    })
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct SubscriptionList {
    subscriptions: Vec<Attributes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

pub async fn list_subscriptions(caller: &Caller<'_>, input: List) -> AwsResult<SubscriptionList> {
    page(caller, caller.tenant.subscriptions().await?, &input).await
}

pub async fn list_subscriptions_by_topic(
    caller: &Caller<'_>,
    input: List,
) -> AwsResult<SubscriptionList> {
    page(caller, caller.topic(input.topic_arn.as_deref())?.subscriptions().await?, &input).await
}

async fn page(
    caller: &Caller<'_>,
    mut all: Vec<SubscriptionStore>,
    input: &List,
) -> AwsResult<SubscriptionList> {
    let after: Option<Uuid> = read_token(input.next_token.as_deref())?;
    all.retain(|subscription| Some(subscription.id()) > after);
    let (found, looked_at) =
        caller.tenant.describe_subscriptions(&all[..all.len().min(LIST_RESULTS)]).await?;
    let live = found.iter().filter(|subscription| !subscription.is_topic_deleted);
    let last = all[..looked_at].last().filter(|_| looked_at < all.len());
    Ok(SubscriptionList {
        subscriptions: live.map(|subscription| attributes::summary(caller, subscription)).collect(),
        next_token: last.map(|last| next_token(&last.id())),
    })
}

/// To SNS, a subscription goes with its topic.
async fn describe(subscription: &SubscriptionStore) -> AwsResult<Subscription> {
    let live = Some(subscription.describe().await?).filter(|found| !found.is_topic_deleted);
    Ok(live.ok_or_else(|| ErrorKind::SubscriptionNotFound.because("its topic is deleted"))?)
}

pub async fn get_subscription_attributes(
    caller: &Caller<'_>,
    input: OneAttribute,
) -> AwsResult<Shown> {
    let subscription =
        describe(&caller.subscription(input.subscription_arn.as_deref()).await?).await?;
    Ok(Shown { attributes: attributes::show(caller, &subscription) })
}

pub async fn set_subscription_attributes(
    caller: &Caller<'_>,
    input: OneAttribute,
) -> AwsResult<()> {
    let OneAttribute { subscription_arn, attribute_name: name, attribute_value: value, .. } = input;
    let set = |settings: &mut SubscriptionSettings| match attributes::apply(
        caller, settings, &name, &value,
    )? {
        true => attributes::check_filter(settings),
        false => Err(invalid("AttributeName")),
    };
    caller.subscription(subscription_arn.as_deref()).await?.configure(set).await.map(drop)
}
