//! Errors as RFC 9457 problems.

use std::{borrow::Cow, fmt};

use actix_web::{
    HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError,
    http::{StatusCode, header},
};
use serde::Serialize;
use usher_domain::{Error, ErrorKind};
use utoipa::ToSchema;

/// A detail may quote the caller's input, which may be large.
const DETAIL_CHARS: usize = 600;

pub type ApiResult<T> = Result<T, ApiError>;

fn status_and_code(kind: ErrorKind) -> (StatusCode, &'static str) {
    use ErrorKind as K;
    use StatusCode as S;
    match kind {
        K::MalformedJson => (S::BAD_REQUEST, "malformed_json"),
        K::InvalidRequest => (S::BAD_REQUEST, "invalid_request"),
        K::InvalidReceipt => (S::BAD_REQUEST, "invalid_receipt"),
        K::Unauthorized => (S::UNAUTHORIZED, "unauthorized"),
        K::TenantInactive => (S::FORBIDDEN, "tenant_inactive"),
        K::MissingScope => (S::FORBIDDEN, "missing_scope"),
        K::TlsRequired => (S::FORBIDDEN, "tls_required"),
        K::NotAdmitted => (S::FORBIDDEN, "not_admitted"),
        K::InvalidLink => (S::FORBIDDEN, "invalid_link"),
        K::RouteNotFound => (S::NOT_FOUND, "route_not_found"),
        K::TenantNotFound => (S::NOT_FOUND, "tenant_not_found"),
        K::KeyNotFound => (S::NOT_FOUND, "key_not_found"),
        K::QueueNotFound => (S::NOT_FOUND, "queue_not_found"),
        K::MessageNotFound => (S::NOT_FOUND, "message_not_found"),
        K::MoveTaskNotFound => (S::NOT_FOUND, "move_task_not_found"),
        K::TopicNotFound => (S::NOT_FOUND, "topic_not_found"),
        K::SubscriptionNotFound => (S::NOT_FOUND, "subscription_not_found"),
        K::RoomNotFound => (S::NOT_FOUND, "room_not_found"),
        K::MethodNotAllowed => (S::METHOD_NOT_ALLOWED, "method_not_allowed"),
        K::TenantExists => (S::CONFLICT, "tenant_exists"),
        K::QueueExists => (S::CONFLICT, "queue_exists"),
        K::TopicExists => (S::CONFLICT, "topic_exists"),
        K::SubscriptionExists => (S::CONFLICT, "subscription_exists"),
        K::AlreadyJoined => (S::CONFLICT, "already_joined"),
        K::LockBusy => (S::CONFLICT, "lock_busy"),
        K::LeaseLost => (S::CONFLICT, "lease_lost"),
        K::StaleReceipt => (S::CONFLICT, "stale_receipt"),
        K::LimitReached => (S::CONFLICT, "limit_reached"),
        K::RequestTooLarge => (S::PAYLOAD_TOO_LARGE, "request_too_large"),
        K::MessageTooLarge => (S::PAYLOAD_TOO_LARGE, "message_too_large"),
        K::RoomFull => (S::TOO_MANY_REQUESTS, "room_full"),
        K::RateLimited => (S::TOO_MANY_REQUESTS, "rate_limited"),
        K::QuotaExceeded => (S::TOO_MANY_REQUESTS, "quota_exceeded"),
        K::Internal => (S::INTERNAL_SERVER_ERROR, "internal"),
        K::Unavailable => (S::SERVICE_UNAVAILABLE, "store_unavailable"),
        K::StoreFull => (S::SERVICE_UNAVAILABLE, "store_full"),
        K::SpillUnavailable => (S::SERVICE_UNAVAILABLE, "spill_unavailable"),
        K::Overloaded => (S::SERVICE_UNAVAILABLE, "overloaded"),
    }
}

/// An error, in the form of RFC 9457.
#[derive(Debug, Serialize, ToSchema)]
#[schema(examples(json!({
    "type": "about:blank", "title": "Not Found", "status": 404, "code": "queue_not_found",
    "detail": "there is no queue named 'orders'"
})))]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Stable, for programs to act on.
    code: &'static str,
    /// The cause, and the field that it concerns, for people to read.
    #[schema(value_type = String)]
    detail: Cow<'static, str>,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = status_and_code(error.kind);
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: public_detail(error),
        }
    }
}

pub fn public_detail(error: Error) -> Cow<'static, str> {
    if error.kind == ErrorKind::Internal {
        return "the server failed; its log has the cause under this reply's X-Request-Id".into();
    }
    match error.detail.char_indices().nth(DETAIL_CHARS) {
        Some((end, _)) => format!("{}…", &error.detail[..end]).into(),
        None => error.detail,
    }
}

#[derive(Debug)]
pub struct ApiError(pub Error);

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        status_and_code(self.0.kind).0
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        if self.0.kind.is_transient() {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        if self.0.kind == ErrorKind::Unauthorized {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        }
        Self(self.0.clone()).finish(response)
    }
}

impl ApiError {
    pub fn finish(self, mut response: HttpResponseBuilder) -> HttpResponse {
        // For the request log.
        response.extensions_mut().insert(self.0.clone());
        response.content_type("application/problem+json").json(Problem::from(self.0))
    }
}

pub async fn no_such_route(request: HttpRequest) -> ApiResult<HttpResponse> {
    let detail = format!("there is no route {}; /docs lists them all", request.path());
    Err(ErrorKind::RouteNotFound.because(detail).into())
}
