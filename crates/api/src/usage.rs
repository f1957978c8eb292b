//! What a team can see of its own use.

use actix_web::{
    HttpResponse,
    web::{self, Json, ServiceConfig},
};
use serde::Serialize;
use usher_domain::{
    Error,
    tenants::{Limits, Usage},
};
use utoipa::{OpenApi, ToSchema};

use crate::{
    auth::{Caller, may},
    http::{ApiResult, Quiet, off_the_worker},
    metrics::{Holdings, render_tenant},
};

#[derive(OpenApi)]
#[openapi(paths(get_usage, get_own_metrics))]
pub struct Spec;

pub fn routes(routes: &mut ServiceConfig) {
    routes
        .service(web::resource("/api/v1/usage").get(get_usage))
        .service(web::resource("/api/v1/metrics").get(get_own_metrics));
}

#[derive(Serialize, ToSchema)]
struct OwnUsage {
    #[serde(flatten)]
    #[schema(inline)]
    usage: Usage,
    /// Those that apply now, so none is `null`.
    limits: Limits,
}

/// Read your tenant's usage and limits
#[utoipa::path(get, path = "/api/v1/usage", tag = "Tenants",
    responses((status = 200, description = "Of the whole tenant, whatever the key reaches.", body = OwnUsage)))]
async fn get_usage(caller: Caller<may::SeeUsage>) -> ApiResult<Json<OwnUsage>> {
    let (tenant, usage) = (caller.tenant.profile().await?, caller.tenant.usage().await?);
    let (max_stored_bytes, max_memory_bytes) =
        (Some(usage.max_stored_bytes), Some(usage.max_memory_bytes));
    Ok(Json(OwnUsage {
        usage,
        limits: Limits { max_stored_bytes, max_memory_bytes, ..tenant.limits },
    }))
}

/// Scrape your tenant's metrics
///
/// Its usage and limits, and every queue, topic and subscription that the key reaches, however empty.
#[utoipa::path(get, path = "/api/v1/metrics", tag = "Tenants", responses(
    (status = 200, description = "In Prometheus's text format.", body = String, content_type = "text/plain"),
))]
async fn get_own_metrics(caller: Caller<may::SeeUsage>) -> ApiResult<HttpResponse> {
    Quiet::mark(&caller.request);
    let (tenant, usage) = (caller.tenant.profile().await?, caller.tenant.usage().await?);
    let holdings = Holdings {
        queues: caller.tenant.all_queues().await?,
        topics: caller.tenant.all_topics().await?,
        subscriptions: caller.tenant.all_subscriptions().await?,
    };
    let render = || render_tenant((tenant, usage), holdings);
    let text =
        off_the_worker(|| render().map_err(|error| Error::internal(error.to_string()))).await?;
    Ok(HttpResponse::Ok().content_type(prometheus::TEXT_FORMAT).body(text))
}
