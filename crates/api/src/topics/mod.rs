//! `/api/v1/topics` and `/api/v1/subscriptions`: the REST translation of the topic operations in
//! `usher_storage`.

mod manage;
mod publish;
mod subscriptions;

use actix_web::web::{self, ServiceConfig};
use utoipa::OpenApi;

#[derive(OpenApi)]
#[openapi(paths(
    manage::create_topic,
    manage::list_topics,
    manage::get_topic,
    manage::update_topic,
    manage::delete_topic,
    manage::skip_unreadable_in_topic,
    publish::publish_message,
    publish::publish_message_batch,
    subscriptions::list_topic_subscriptions,
    subscriptions::delete_topic_subscription,
    subscriptions::create_subscription,
    subscriptions::list_subscriptions,
    subscriptions::get_subscription,
    subscriptions::update_subscription,
    subscriptions::delete_subscription,
))]
pub struct Spec;

pub fn routes(routes: &mut ServiceConfig) {
    use self::{manage::*, publish::*, subscriptions::*};
    let topic = web::scope("/api/v1/topics/{topicName}")
        .service(web::resource("/messages").post(publish_message))
        .service(web::resource("/messages/batch").post(publish_message_batch))
        .service(web::resource("/subscriptions").get(list_topic_subscriptions))
        .service(web::resource("/subscriptions/{subscriptionId}").delete(delete_topic_subscription))
        .service(web::resource("/skip-unreadable").post(skip_unreadable_in_topic))
        .service(web::resource("").get(get_topic).patch(update_topic).delete(delete_topic));
    let subscription = web::resource("/api/v1/subscriptions/{subscriptionId}")
        .get(get_subscription)
        .patch(update_subscription)
        .delete(delete_subscription);
    routes
        .service(topic)
        .service(web::resource("/api/v1/topics").post(create_topic).get(list_topics))
        .service(
            web::resource("/api/v1/subscriptions")
                .post(create_subscription)
                .get(list_subscriptions),
        )
        .service(subscription);
}
