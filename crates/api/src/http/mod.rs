//! What all routes share: reading input, writing errors, and the request log.

mod budget;
mod input;
mod large_reply;
mod listing;
mod middleware;
mod peer;
mod problem;

use actix_web::{HttpRequest, HttpResponse, http::header, web};
pub use budget::{Budget, FREE_BYTES};
pub use input::{
    Body, HALF_A_CHARACTER, Query, declared_length, parse_json, path_parameter, read_bytes,
    traceparent,
};
pub use large_reply::hold_until_sent;
pub use listing::ListQuery;
pub use middleware::{Quiet, RequestId, around_request};
pub use peer::Peer;
pub use problem::{ApiError, ApiResult, Problem, no_such_route, public_detail};
use serde::Serialize;
use usher_domain::{Error, Result};

/// For replies that carry messages. serde_json escapes their bodies a byte at a time.
pub fn bulk_json(reply: &impl Serialize) -> Result<Vec<u8>> {
    sonic_rs::to_vec(reply).map_err(|error| Error::internal(error.to_string()))
}

/// For work that takes long enough to delay the worker's other requests.
pub async fn off_the_worker<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    web::block(work).await.map_err(|error| Error::internal(error.to_string()))?
}

/// Serves a page whose links are relative, so that it works under a proxy's path prefix.
pub fn static_page(
    request: &HttpRequest,
    name: &str,
    policy: &'static str,
    html: &'static str,
) -> HttpResponse {
    if request.path().ends_with('/') {
        return HttpResponse::Found()
            .insert_header((header::LOCATION, format!("../{name}")))
            .finish();
    }
    HttpResponse::Ok()
        .content_type(header::ContentType::html())
        .insert_header((header::CONTENT_SECURITY_POLICY, policy))
        .body(html)
}
