//! Subscriptions, as their subscribers and their topics' owners see them.

use actix_web::{HttpResponse, web::Json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use usher_domain::{
    Error, ErrorKind, Result,
    limits::{PageLimit, PageOffset, REQUEST_BYTES, sns::FILTER_BYTES},
    nullable,
    queues::QueueName,
    tenants::TenantId,
    topics::{
        DEFAULT_REGION, Destination, FilterScope, Lag, Obstacle, Subscription,
        SubscriptionSettings, TopicAddress, TopicName,
    },
};
use usher_storage::{TenantStore, queues::Creation, topics::SubscriptionStore};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{
    auth::{Caller, Permit, may, transport::may_need_tls},
    http::{ApiResult, Body, Query, path_parameter},
};

const BODY_BYTES: usize = REQUEST_BYTES + FILTER_BYTES;

/// A topic's owner is not shown the queue, the filter or the obstacle of another tenant's.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Subscription)]
pub struct SubscriptionView {
    subscription_id: Uuid,
    topic_name: TopicName,
    topic_owner: TenantId,
    /// What was published before that is still being delivered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    topic_deleted: bool,
    subscriber: TenantId,
    #[serde(flatten)]
    #[schema(inline)]
    lag: Lag,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue_name: Option<QueueName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    filter_policy: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter_policy_scope: Option<FilterScope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    raw_delivery: Option<bool>,
    /// From a `RedrivePolicy` that was set through SNS.
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_letter_queue_name: Option<QueueName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    obstacle: Option<Obstacle>,
}

impl From<Subscription> for SubscriptionView {
    fn from(subscription: Subscription) -> Self {
        let settings = subscription.settings.as_ref();
        Self {
            subscription_id: subscription.id,
            topic_name: subscription.topic,
            topic_owner: subscription.topic_owner,
            topic_deleted: subscription.is_topic_deleted,
            subscriber: subscription.subscriber,
            lag: subscription.lag,
            queue_name: settings.map(|settings| settings.queue.clone()),
            filter_policy: settings
                .and_then(|own| RawValue::from_string(own.filter_policy.clone()?).ok()),
            filter_policy_scope: settings.map(|settings| settings.filter_scope),
            raw_delivery: settings.map(|settings| settings.raw_delivery),
            dead_letter_queue_name: settings
                .and_then(|settings| settings.dead_letter_queue.clone()),
            obstacle: subscription.obstacle,
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"topic": "order-events", "queueName": "order-processing"})))]
pub struct NewSubscription {
    /// The name of one of your topics; or, of another tenant's, `<tenantId>:<name>` or its ARN.
    #[schema(value_type = String)]
    topic: TopicAddress,
    /// One of your queues. Until it exists, its messages wait in the topic.
    queue_name: QueueName,
    /// In SNS's filter language.
    #[schema(value_type = Option<Object>)]
    filter_policy: Option<Box<RawValue>>,
    /// `attributes` by default.
    filter_policy_scope: Option<FilterScope>,
    /// True by default. With false, each message comes in SNS's JSON envelope.
    raw_delivery: Option<bool>,
}

/// A field that is left out keeps its value. Messages that still wait get the new ones.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"filterPolicy": {"region": ["eu"]}})))]
pub struct SubscriptionChanges {
    /// `null` lets every message through.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Object>)]
    filter_policy: Option<Option<Box<RawValue>>>,
    filter_policy_scope: Option<FilterScope>,
    raw_delivery: Option<bool>,
}

impl SubscriptionChanges {
    fn apply(&self, settings: &mut SubscriptionSettings) {
        if let Some(policy) = &self.filter_policy {
            // Those who come from SNS are used to giving the policy as a string.
            let text = policy.as_ref().map(|policy| {
                serde_json::from_str::<String>(policy.get())
                    .unwrap_or_else(|_| policy.get().to_owned())
            });
            settings.set_filter_policy(text.as_deref());
        }
        settings.filter_scope = self.filter_policy_scope.unwrap_or(settings.filter_scope);
        settings.raw_delivery = self.raw_delivery.unwrap_or(settings.raw_delivery);
    }
}

/// Subscribe one of your queues to a topic
///
/// It gets what is published from now on. Another tenant's topic is found only if it has invited yours.
#[utoipa::path(post, path = "/api/v1/subscriptions", tag = "Subscriptions", request_body = NewSubscription,
    responses(
        (status = 201, description = "Subscribed.", body = SubscriptionView),
        (status = 200, description = "It is subscribed, with the settings given.", body = SubscriptionView),
        (status = 404, description = "`topic_not_found`."),
        (status = 409, description = "`subscription_exists`, with other settings; or `limit_reached`."),
    ))]
pub async fn create_subscription(
    caller: Caller<may::Manage>,
    body: Body<NewSubscription>,
) -> ApiResult<HttpResponse> {
    let NewSubscription { topic, queue_name, filter_policy, filter_policy_scope, raw_delivery } =
        body.read_up_to(BODY_BYTES).await?;
    let changes = SubscriptionChanges {
        filter_policy: filter_policy.map(Some),
        filter_policy_scope,
        raw_delivery,
    };
    let mut settings =
        SubscriptionSettings::new(queue_name, topic.region.unwrap_or(DEFAULT_REGION.into()));
    changes.apply(&mut settings);

    let owner = topic.owner.as_ref().unwrap_or(caller.tenant.id());
    if owner == caller.tenant.id()
        && may_need_tls(&caller.tenant, &caller.request, &caller.state).await?
    {
        caller
            .tenant
            .admit_without_tls(&Destination::Topic(topic.name.clone()), &["Subscribe"])
            .await?;
    }
    match caller.tenant.subscribe((owner, &topic.name), &settings).await? {
        Creation::Created(subscription) => {
            Ok(HttpResponse::Created().json(SubscriptionView::from(subscription)))
        }
        Creation::Existed(subscription) => {
            let meaning = |settings: &SubscriptionSettings| {
                let policy =
                    settings.filter_policy.as_ref().and_then(|text| text.parse::<Value>().ok());
                (policy, settings.filter_scope, settings.raw_delivery)
            };
            let mut wanted = subscription.settings.clone().unwrap_or(settings);
            let has = meaning(&wanted);
            changes.apply(&mut wanted);
            if meaning(&wanted) != has {
                let (queue, id) = (wanted.queue, subscription.id);
                let detail = format!(
                    "'{queue}' is subscribed with other settings; PATCH /api/v1/subscriptions/{id}"
                );
                return Err(ErrorKind::SubscriptionExists.because(detail).into());
            }
            Ok(HttpResponse::Ok().json(SubscriptionView::from(subscription)))
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// 20 by default.
    #[param(inline)]
    limit: Option<PageLimit>,
    #[param(inline)]
    offset: Option<PageOffset>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionList {
    subscriptions: Vec<SubscriptionView>,
    total: usize,
    /// Where the next page begins, if there is one. A page with large filter policies may be short.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

impl PageQuery {
    async fn page_of(
        &self,
        all: &[SubscriptionStore],
        tenant: &TenantStore,
    ) -> Result<SubscriptionList> {
        let offset = self.offset.map_or(0, |offset| offset.get() as usize).min(all.len());
        let end =
            all.len().min(offset + self.limit.unwrap_or(PageLimit::of::<20>()).get() as usize);
        let (found, looked_at) = tenant.describe_subscriptions(&all[offset..end]).await?;
        Ok(SubscriptionList {
            total: all.len() - (looked_at - found.len()),
            subscriptions: found.into_iter().map(SubscriptionView::from).collect(),
            next_offset: Some(offset + looked_at).filter(|next| *next < all.len()),
        })
    }
}

/// List your subscriptions
#[utoipa::path(get, path = "/api/v1/subscriptions", tag = "Subscriptions", params(PageQuery),
    responses((status = 200, description = "A page, oldest first.", body = SubscriptionList)))]
pub async fn list_subscriptions(
    caller: Caller<may::SeeQueues>,
    query: Query<PageQuery>,
) -> ApiResult<Json<SubscriptionList>> {
    let (query, all) = (query.read()?, caller.tenant.subscriptions().await?);
    Ok(Json(query.page_of(&all, &caller.tenant).await?))
}

/// List the subscriptions to your topic
#[utoipa::path(get, path = "/api/v1/topics/{topicName}/subscriptions", tag = "Topics", params(PageQuery),
    responses((status = 200, description = "A page, oldest first.", body = SubscriptionList)))]
pub async fn list_topic_subscriptions(
    caller: Caller<may::SeeQueues>,
    query: Query<PageQuery>,
) -> ApiResult<Json<SubscriptionList>> {
    let (query, all) = (query.read()?, caller.topic()?.subscriptions().await?);
    Ok(Json(query.page_of(&all, &caller.tenant).await?))
}

fn id_in_path(caller: &Caller<impl Permit>) -> Result<Uuid> {
    path_parameter(&caller.request, "subscriptionId")
}

/// Read one of your subscriptions
#[utoipa::path(get, path = "/api/v1/subscriptions/{subscriptionId}", tag = "Subscriptions",
    responses((status = 200, description = "Its settings and its lag.", body = SubscriptionView)))]
pub async fn get_subscription(caller: Caller<may::SeeQueues>) -> ApiResult<Json<SubscriptionView>> {
    Ok(Json(caller.tenant.subscription(id_in_path(&caller)?).await?.describe().await?.into()))
}

/// Change one of your subscriptions
#[utoipa::path(patch, path = "/api/v1/subscriptions/{subscriptionId}", tag = "Subscriptions",
    request_body = SubscriptionChanges,
    responses((status = 200, description = "The subscription as it is now.", body = SubscriptionView)))]
pub async fn update_subscription(
    caller: Caller<may::Manage>,
    body: Body<SubscriptionChanges>,
) -> ApiResult<Json<SubscriptionView>> {
    let (id, changes) = (id_in_path(&caller)?, body.read_up_to(BODY_BYTES).await?);
    let change = |settings: &mut SubscriptionSettings| {
        changes.apply(settings);
        Ok::<_, Error>(())
    };
    Ok(Json(caller.tenant.subscription(id).await?.configure(change).await?.into()))
}

/// End one of your subscriptions
///
/// Messages that still wait for it after a second are not delivered.
#[utoipa::path(delete, path = "/api/v1/subscriptions/{subscriptionId}", tag = "Subscriptions",
    responses((status = 204, description = "Ended.")))]
pub async fn delete_subscription(caller: Caller<may::Manage>) -> ApiResult<HttpResponse> {
    unsubscribe(&caller, caller.tenant.subscription(id_in_path(&caller)?).await?).await
}

/// End a subscription to your topic
///
/// A tenant that is still invited can subscribe again.
#[utoipa::path(delete, path = "/api/v1/topics/{topicName}/subscriptions/{subscriptionId}", tag = "Topics",
    responses((status = 204, description = "Ended.")))]
pub async fn delete_topic_subscription(caller: Caller<may::Manage>) -> ApiResult<HttpResponse> {
    unsubscribe(&caller, caller.topic()?.subscription(id_in_path(&caller)?).await?).await
}

async fn unsubscribe(
    caller: &Caller<may::Manage>,
    subscription: SubscriptionStore,
) -> ApiResult<HttpResponse> {
    subscription.unsubscribe().await?;
    caller.audit("unsubscribe", json!({"subscription": subscription.id()}));
    Ok(HttpResponse::NoContent().finish())
}
