//! Probes for a supervisor or a load balancer.

use actix_web::{
    HttpRequest,
    web::{self, Data, Json, ServiceConfig},
};
use serde::Serialize;
use usher_domain::ErrorKind;
use utoipa::{OpenApi, ToSchema};

use crate::{
    State,
    http::{ApiResult, Quiet},
};

#[derive(OpenApi)]
#[openapi(paths(check_liveness, check_readiness))]
pub struct Spec;

pub fn routes(routes: &mut ServiceConfig) {
    routes
        .service(web::resource("/healthz").get(check_liveness).head(check_liveness))
        .service(web::resource("/readyz").get(check_readiness).head(check_readiness));
}

#[derive(Serialize, ToSchema)]
struct Health {
    #[schema(examples("ok"))]
    status: &'static str,
}

/// Check that the process lives
#[utoipa::path(get, path = "/healthz", tag = "Health",
    responses((status = 200, description = "It does.", body = Health)))]
async fn check_liveness(request: HttpRequest) -> Json<Health> {
    Quiet::mark(&request);
    Json(Health { status: "ok" })
}

/// Check that the store answers
#[utoipa::path(get, path = "/readyz", tag = "Health", responses(
    (status = 200, description = "It does.", body = Health),
    (status = 503, description = "It does not, or the server is stopping."),
))]
async fn check_readiness(request: HttpRequest, state: Data<State>) -> ApiResult<Json<Health>> {
    Quiet::mark(&request);
    if state.store.draining().is_cancelled() {
        return Err(ErrorKind::Unavailable.because("the server is stopping").into());
    }
    state.store.ping().await?;
    Ok(Json(Health { status: "ok" }))
}
