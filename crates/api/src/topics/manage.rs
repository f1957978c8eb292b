//! Topics themselves.

use actix_web::{HttpResponse, web::Json};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use usher_domain::{
    Error, ErrorKind,
    topics::{
        Topic, TopicAttributeChanges, TopicAttributes, TopicName, TopicSettings, TopicStats,
        TopicTotals,
    },
};
use usher_storage::queues::Creation;
use utoipa::ToSchema;

use crate::{
    auth::{Caller, may},
    http::{ApiResult, Body, ListQuery, Query},
};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Topic)]
pub struct TopicView {
    topic_name: TopicName,
    attributes: TopicAttributes,
    stats: TopicStats,
    totals: TopicTotals,
    created_at: DateTime<Utc>,
    modified_at: DateTime<Utc>,
}

impl From<Topic> for TopicView {
    fn from(Topic { name, settings, stats, totals, created_at, modified_at }: Topic) -> Self {
        Self {
            topic_name: name,
            attributes: settings.attributes,
            stats,
            totals,
            created_at,
            modified_at,
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTopic {
    topic_name: TopicName,
    attributes: Option<TopicAttributeChanges>,
}

/// Create a topic
#[utoipa::path(post, path = "/api/v1/topics", tag = "Topics", request_body = NewTopic, responses(
    (status = 201, description = "Created.", body = TopicView),
    (status = 200, description = "It exists, with the attributes given.", body = TopicView),
    (status = 409, description = "`topic_exists`: it exists, with other attributes."),
))]
pub async fn create_topic(
    caller: Caller<may::Manage>,
    body: Body<NewTopic>,
) -> ApiResult<HttpResponse> {
    let NewTopic { topic_name: name, attributes } = body.read().await?;
    let (changes, mut settings) = (attributes.unwrap_or_default(), TopicSettings::default());
    settings.attributes.apply(&changes);

    match caller.tenant.topic_in_reach(name.clone())?.create(&settings).await? {
        Creation::Created(topic) => {
            audit_invitations(&caller, &topic, &changes);
            Ok(HttpResponse::Created().json(TopicView::from(topic)))
        }
        Creation::Existed(topic) => {
            let mut wanted = topic.settings.attributes.clone();
            wanted.apply(&changes);
            if wanted != topic.settings.attributes {
                let detail = format!("'{name}' exists with other attributes; PATCH changes them");
                return Err(ErrorKind::TopicExists.because(detail).into());
            }
            Ok(HttpResponse::Ok().json(TopicView::from(topic)))
        }
    }
}

fn audit_invitations(caller: &Caller<may::Manage>, topic: &Topic, changes: &TopicAttributeChanges) {
    if changes.subscribers.is_some() {
        let subscribers = &topic.settings.attributes.subscribers;
        caller.audit("set_subscribers", json!({"topic": topic.name, "subscribers": subscribers}));
    }
}

#[derive(Serialize, ToSchema)]
pub struct TopicList {
    topics: Vec<TopicView>,
    /// How many match the pattern.
    total: u64,
}

/// List your topics
#[utoipa::path(get, path = "/api/v1/topics", tag = "Topics", params(ListQuery),
    responses((status = 200, description = "A page, by name.", body = TopicList)))]
pub async fn list_topics(
    caller: Caller<may::SeeQueues>,
    query: Query<ListQuery>,
) -> ApiResult<Json<TopicList>> {
    let (topics, total) = caller.tenant.topics(&query.read()?.listing()?).await?;
    Ok(Json(TopicList { topics: topics.into_iter().map(TopicView::from).collect(), total }))
}

/// Read a topic
#[utoipa::path(get, path = "/api/v1/topics/{topicName}", tag = "Topics",
    responses((status = 200, description = "Its attributes and counts.", body = TopicView)))]
pub async fn get_topic(caller: Caller<may::SeeQueues>) -> ApiResult<Json<TopicView>> {
    Ok(Json(caller.topic()?.describe().await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicChanges {
    attributes: TopicAttributeChanges,
}

/// Change a topic's attributes
#[utoipa::path(patch, path = "/api/v1/topics/{topicName}", tag = "Topics", request_body = TopicChanges,
    responses((status = 200, description = "The topic as it is now.", body = TopicView)))]
pub async fn update_topic(
    caller: Caller<may::Manage>,
    body: Body<TopicChanges>,
) -> ApiResult<Json<TopicView>> {
    let (topic, changes) = (caller.topic()?, body.read().await?.attributes);
    let change = |settings: &mut TopicSettings| {
        settings.attributes.apply(&changes);
        Ok::<_, Error>(())
    };
    let changed = topic.configure(change).await?;
    audit_invitations(&caller, &changed, &changes);
    Ok(Json(changed.into()))
}

/// Delete a topic
///
/// What was published is still delivered, and each subscription ends once it has had that.
#[utoipa::path(delete, path = "/api/v1/topics/{topicName}", tag = "Topics",
    responses((status = 204, description = "Deleted.")))]
pub async fn delete_topic(caller: Caller<may::Manage>) -> ApiResult<HttpResponse> {
    let topic = caller.topic()?;
    topic.delete().await?;
    caller.audit("delete_topic", json!({"topic": topic.name()}));
    Ok(HttpResponse::NoContent().finish())
}

/// Give up on spilled messages that cannot be read
///
/// While a spill object is missing or damaged, a subscription that reaches it waits. After this call,
/// whatever cannot be read of all that the topic has spilled so far is passed over, and counted in
/// `totals.damaged`.
#[utoipa::path(post, path = "/api/v1/topics/{topicName}/skip-unreadable", tag = "Topics",
    responses((status = 204, description = "Noted.")))]
pub async fn skip_unreadable_in_topic(caller: Caller<may::Manage>) -> ApiResult<HttpResponse> {
    let topic = caller.topic()?;
    topic.skip_unreadable().await?;
    caller.audit("skip_unreadable", json!({"topic": topic.name()}));
    Ok(HttpResponse::NoContent().finish())
}
