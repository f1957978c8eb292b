//! `/admin`: tenants and their keys.

mod tenants;

use actix_web::web::{self, ServiceConfig};
use utoipa::OpenApi;

use crate::keys;

#[derive(OpenApi)]
#[openapi(paths(
    tenants::create_tenant,
    tenants::list_tenants,
    tenants::get_tenant,
    tenants::update_tenant,
    tenants::delete_tenant,
    keys::create_key,
    keys::list_keys,
    keys::revoke_key,
))]
pub struct Spec;

pub fn routes(routes: &mut ServiceConfig) {
    routes.service(
        web::scope("/admin/tenants")
            .service(web::resource("").post(tenants::create_tenant).get(tenants::list_tenants))
            .service(
                web::resource("/{tenantId}")
                    .get(tenants::get_tenant)
                    .patch(tenants::update_tenant)
                    .delete(tenants::delete_tenant),
            )
            .service(web::resource("/{tenantId}/keys").post(keys::create_key).get(keys::list_keys))
            .service(web::resource("/{tenantId}/keys/{keyId}").delete(keys::revoke_key)),
    );
}
