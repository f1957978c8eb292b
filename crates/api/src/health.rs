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

/// Check that the store takes writes
///
/// A store that is only full counts as ready, since consumers can still drain it.
#[utoipa::path(get, path = "/readyz", tag = "Health", responses(
    (status = 200, description = "It does.", body = Health),
    (status = 503, description = "It does not, or the server is starting or stopping. The detail says why."),
))]
async fn check_readiness(request: HttpRequest, state: Data<State>) -> ApiResult<Json<Health>> {
    Quiet::mark(&request);
    match state.store.outage().await.filter(|outage| !outage.cause.refuses_only_growth()) {
        Some(outage) => Err(ErrorKind::Unavailable.because(outage.cause.words()).into()),
        None => Ok(Json(Health { status: "ok" })),
    }
}
