//! The ARNs of topics and subscriptions. Another tenant's account is followed only to subscribe, and to
//! reach one's own subscription.

use usher_domain::{
    ErrorKind, Result,
    tenants::TenantId,
    topics::{Subscription, TopicArn, TopicName},
};
use usher_storage::{
    if_found,
    topics::{SubscriptionStore, TopicStore},
};
use uuid::Uuid;

use super::invalid;
use crate::aws::{Caller, fault::AwsResult};

impl Caller<'_> {
    /// Anyone's, in the caller's region.
    pub(super) fn read_topic_arn(&self, parameter: &str, arn: Option<&str>) -> AwsResult<TopicArn> {
        let arn = arn.and_then(|arn| arn.parse::<TopicArn>().ok());
        arn.filter(|arn| arn.region == self.call.region).ok_or_else(|| invalid(parameter))
    }

    pub(super) fn topic(&self, arn: Option<&str>) -> AwsResult<TopicStore> {
        Ok(self.own_topic(self.read_topic_arn("TopicArn", arn)?)?)
    }

    pub(super) fn own_topic(&self, arn: TopicArn) -> Result<TopicStore> {
        if arn.account != *self.tenant.id() {
            return Err(ErrorKind::TopicNotFound.because("it is another tenant's"));
        }
        self.tenant.topic_in_reach(arn.topic)
    }

    pub(super) async fn subscription(&self, arn: Option<&str>) -> AwsResult<SubscriptionStore> {
        let parts = arn.and_then(|arn| arn.rsplit_once(':'));
        let topic = self.read_topic_arn("SubscriptionArn", parts.map(|(topic, _)| topic))?;
        let id = parts
            .and_then(|(_, id)| id.parse::<Uuid>().ok())
            .ok_or_else(|| invalid("SubscriptionId"))?;
        if let Some(own) = if_found(self.tenant.subscription_to(&topic, id).await)? {
            return Ok(own);
        }
        let found = async { self.own_topic(topic)?.subscription(id).await }.await;
        Ok(found.map_err(|error| match error.kind {
            ErrorKind::TopicNotFound => ErrorKind::SubscriptionNotFound.because(error.detail),
            _ => error,
        })?)
    }

    pub(super) fn topic_arn(&self, owner: &TenantId, name: &TopicName) -> String {
        let (region, account) = (self.call.region.clone(), owner.clone());
        TopicArn { region, account, topic: name.clone() }.to_string()
    }

    pub(super) fn own_topic_arn(&self, name: &TopicName) -> String {
        self.topic_arn(self.tenant.id(), name)
    }

    pub(super) fn subscription_arn(&self, subscription: &Subscription) -> String {
        format!(
            "{}:{}",
            self.topic_arn(&subscription.topic_owner, &subscription.topic),
            subscription.id
        )
    }
}
