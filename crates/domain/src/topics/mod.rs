//! Topics, and the subscriptions that bring their messages to queues.

mod filter;
mod names;
mod publication;
mod settings;
mod subscription;

pub use filter::{Candidate, Filter, FilterScope};
pub use names::{DEFAULT_REGION, Destination, TopicAddress, TopicArn, TopicName};
pub use publication::{Notification, Publication};
pub use settings::{
    SnsSettings, Topic, TopicAttributeChanges, TopicAttributes, TopicSettings, TopicStats,
    TopicTotals,
};
pub use subscription::{Lag, Obstacle, Subscription, SubscriptionSettings};
