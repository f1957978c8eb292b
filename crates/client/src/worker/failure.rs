use std::{any::Any, fmt::Display};

/// Why a handler did not finish a message. Any error converts into one that is retried, so `?` works.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// The message is delivered again after the queue's `retryBackoff`, unless that was its last delivery.
    Retry(String),
    /// The message is a dead letter at once.
    Permanent(String),
    /// The message goes back, and the delivery does not count. It may come again at once, so this is for
    /// a worker that is about to stop.
    NotBegun,
}

impl Failure {
    pub fn permanent(reason: impl Display) -> Self {
        Self::Permanent(format!("{reason:#}"))
    }

    pub(super) fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Self::Retry(format!("the handler panicked: {}", text.unwrap_or("no message")))
    }
}

/// The alternate form is the one in which `anyhow` gives an error's causes.
impl<E: Display> From<E> for Failure {
    fn from(reason: E) -> Self {
        Self::Retry(format!("{reason:#}"))
    }
}
