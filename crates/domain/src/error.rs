//! The one error type. Each API has a table that turns a kind into its own code and status.

use std::borrow::Cow;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    MalformedJson,
    InvalidRequest,
    RequestTooLarge,
    MessageTooLarge,
    Unauthorized,
    TenantInactive,
    MissingScope,
    TlsRequired,
    RouteNotFound,
    MethodNotAllowed,
    TenantNotFound,
    KeyNotFound,
    QueueNotFound,
    MessageNotFound,
    MoveTaskNotFound,
    TopicNotFound,
    SubscriptionNotFound,
    RoomNotFound,
    AlreadyJoined,
    NotAdmitted,
    InvalidLink,
    RoomFull,
    RateLimited,
    QuotaExceeded,
    LockBusy,
    LeaseLost,
    TenantExists,
    QueueExists,
    TopicExists,
    SubscriptionExists,
    InvalidReceipt,
    StaleReceipt,
    LimitReached,
    /// The store did not answer, so a write may or may not have happened.
    Unavailable,
    StoreFull,
    /// The call needs the spill store, which is away or has lost an object.
    SpillUnavailable,
    Overloaded,
    Internal,
}

impl ErrorKind {
    pub fn because(self, detail: impl Into<Cow<'static, str>>) -> Error {
        Error { kind: self, detail: detail.into() }
    }

    /// Whether the same call may succeed later with nothing changed by the caller.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Unavailable
                | Self::StoreFull
                | Self::SpillUnavailable
                | Self::Overloaded
                | Self::RoomFull
                | Self::RateLimited
                | Self::QuotaExceeded
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub kind: ErrorKind,
    /// May quote the caller's input, so it is logged only for `Internal`, which never does.
    pub detail: Cow<'static, str>,
}

impl Error {
    pub fn invalid(detail: impl Into<Cow<'static, str>>) -> Self {
        ErrorKind::InvalidRequest.because(detail)
    }

    pub fn internal(detail: impl Into<Cow<'static, str>>) -> Self {
        ErrorKind::Internal.because(detail)
    }

    /// Names the field that the error is about.
    #[must_use]
    pub fn at(self, field: impl std::fmt::Display) -> Self {
        self.kind.because(format!("{field}: {}", self.detail))
    }
}
