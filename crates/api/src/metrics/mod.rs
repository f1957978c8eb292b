//! `/metrics`, for Prometheus.

mod requests;
mod store;
mod topics;

use actix_web::{
    HttpRequest, HttpResponse,
    web::{self, Data, ServiceConfig},
};
use usher_domain::{Error, ErrorKind};
use utoipa::OpenApi;

pub use self::requests::{AwsAction, RequestMetrics};
pub use self::store::{Holdings, StoreMetrics, render_tenant};
use crate::{
    State,
    auth::bearer_token,
    http::{ApiResult, Quiet},
};

#[derive(OpenApi)]
#[openapi(paths(get_metrics))]
pub struct Spec;

pub fn routes(routes: &mut ServiceConfig) {
    routes.service(web::resource("/metrics").get(get_metrics));
}

/// Scrape the metrics
///
/// They name tenants, so this takes the metrics token or the admin token.
#[utoipa::path(get, path = "/metrics", tag = "Health", security(("adminToken" = [])), responses(
    (status = 200, description = "In Prometheus's text format.", body = String, content_type = "text/plain"),
    (status = 401, description = "`unauthorized`."),
))]
async fn get_metrics(request: HttpRequest, state: Data<State>) -> ApiResult<HttpResponse> {
    Quiet::mark(&request);
    let mut tokens = state.metrics_token.iter().chain([&state.admin_token]);
    if !bearer_token(&request).is_some_and(|given| tokens.any(|token| token.matches(given))) {
        return Err(ErrorKind::Unauthorized
            .because("send the metrics token as `Authorization: Bearer <token>`")
            .into());
    }
    let unwritable = |error: prometheus::Error| Error::internal(error.to_string());
    let store = state.store_metrics.text(&state.store).await.map_err(unwritable)?;
    let text = state.request_metrics.text().map_err(unwritable)? + &store;
    Ok(HttpResponse::Ok().content_type(prometheus::TEXT_FORMAT).body(text))
}
