//! What happens around every request.

use std::time::Instant;

use actix_web::{
    HttpMessage, HttpRequest, ResponseError,
    body::BoxBody,
    dev::{ServiceRequest, ServiceResponse},
    http::{
        StatusCode, Uri,
        header::{self, HeaderName, HeaderValue},
    },
    middleware::Next,
    web::Data,
};
use tracing::Level;
use usher_domain::{Error, ErrorKind};
use uuid::Uuid;

use super::{ApiError, large_reply};
use crate::{State, auth::Identity};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const UNKNOWN_ID: HeaderValue = HeaderValue::from_static("unknown");
const REQUEST_ID_BYTES: usize = 64;

#[derive(Clone)]
pub struct RequestId(HeaderValue);

impl RequestId {
    /// Keeps an id that a proxy gave, if it is safe to log and to repeat.
    fn for_request(request: &ServiceRequest) -> Self {
        let is_plain = |id: &&HeaderValue| {
            let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
            (1..=REQUEST_ID_BYTES).contains(&id.len()) && id.as_bytes().iter().all(allowed)
        };
        Self(request.headers().get(REQUEST_ID).filter(is_plain).cloned().unwrap_or_else(|| {
            let mut buffer = Uuid::encode_buffer();
            let id = Uuid::new_v4().hyphenated().encode_lower(&mut buffer);
            HeaderValue::from_str(id).unwrap_or(UNKNOWN_ID)
        }))
    }

    pub fn of(request: &HttpRequest) -> Self {
        request.extensions().get().cloned().unwrap_or(Self(UNKNOWN_ID))
    }

    pub fn as_str(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }
}

/// Marks a request as routine traffic, which is logged at debug level unless it fails.
pub struct Quiet;

impl Quiet {
    pub fn mark(request: &HttpRequest) {
        request.extensions_mut().insert(Self);
    }
}

pub async fn around_request(
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, actix_web::Error> {
    let started = Instant::now();
    let id = RequestId::for_request(&request);
    request.extensions_mut().insert(id.clone());
    ignore_trailing_slash(&mut request);

    let mut response = next.call(request).await?;
    if response.status() == StatusCode::METHOD_NOT_ALLOWED {
        response = explain_wrong_method(response);
    }
    log(&response, &id, started);
    if let Some(state) = response.request().app_data::<Data<State>>() {
        state.request_metrics.record(response.request(), response.status(), started.elapsed());
    }
    response.headers_mut().insert(REQUEST_ID, id.0);
    Ok(large_reply::pace(response))
}

/// Only routing sees the change, because a signature covers the path as it was sent.
fn ignore_trailing_slash(request: &mut ServiceRequest) {
    let path = request.path();
    if path.len() > 1
        && path.ends_with('/')
        && let Ok(trimmed) = path.trim_end_matches('/').parse::<Uri>()
    {
        request.match_info_mut().get_mut().update(&trimmed);
    }
}

fn explain_wrong_method(response: ServiceResponse) -> ServiceResponse {
    let Some(allowed) = response.headers().get(header::ALLOW).cloned() else { return response };
    let detail = format!(
        "this route takes {}, not {}",
        allowed.to_str().unwrap_or_default(),
        response.request().method()
    );
    let mut problem = ApiError(ErrorKind::MethodNotAllowed.because(detail)).error_response();
    problem.headers_mut().insert(header::ALLOW, allowed);
    response.into_response(problem)
}

/// Leaves out the query, the headers and most errors' details: any may hold a secret or a body.
fn log(response: &ServiceResponse, id: &RequestId, started: Instant) {
    let (request, status) = (response.request(), response.status());
    let extensions = response.response().extensions();
    let error = extensions.get::<Error>();
    let of_request = request.extensions();
    let identity = of_request.get::<Identity>();
    macro_rules! event {
        ($level:expr) => {
            tracing::event!(
                target: "usher::request",
                $level,
                request_id = id.as_str(),
                tenant = identity.map(|identity| tracing::field::display(&identity.tenant)),
                key = identity.map(|identity| identity.key.as_str()),
                method = %request.method(),
                path = request.path(),
                status = status.as_u16(),
                micros = started.elapsed().as_micros() as u64,
                error = error.map(|error| tracing::field::debug(error.kind)),
                cause = error.filter(|_| status.is_server_error()).map(|error| &*error.detail),
                "request"
            )
        };
    }
    if status == StatusCode::INTERNAL_SERVER_ERROR {
        event!(Level::ERROR);
    } else if status.is_server_error() {
        event!(Level::WARN);
    } else if error
        .is_none_or(|error| matches!(error.kind, ErrorKind::LockBusy | ErrorKind::RateLimited))
        && of_request.contains::<Quiet>()
    {
        event!(Level::DEBUG);
    } else {
        event!(Level::INFO);
    }
}
