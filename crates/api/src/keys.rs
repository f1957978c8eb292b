use actix_web::{HttpRequest, HttpResponse, http::header, web::Json};
use serde::Serialize;
use serde_json::json;
use usher_domain::tenants::{Key, KeyId, NewKey};
use utoipa::ToSchema;

use crate::{
    auth::Admin,
    http::{ApiResult, Body, path_parameter},
};

/// Shown only once.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Secrets {
    /// For the `X-API-Key` header.
    api_key: String,
    sqs: SqsCredentials,
}

/// The same key, for AWS SDKs.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct SqsCredentials {
    access_key_id: KeyId,
    secret_access_key: String,
}

impl Secrets {
    pub fn new(admin: &Admin, id: &KeyId, api_key: String) -> Self {
        let secret_access_key = admin.state.keyring.sqs_secret(id);
        Self { api_key, sqs: SqsCredentials { access_key_id: id.clone(), secret_access_key } }
    }
}

pub fn created_with_secrets(body: impl Serialize) -> HttpResponse {
    HttpResponse::Created().insert_header((header::CACHE_CONTROL, "no-store")).json(body)
}

#[derive(Serialize, ToSchema)]
struct CreatedKey {
    #[serde(flatten)]
    key: Key,
    #[serde(flatten)]
    secrets: Secrets,
}

/// Create a key
///
/// To rotate a key, create another, move its users over, then revoke the old one.
#[utoipa::path(post, path = "/admin/tenants/{tenantId}/keys", tag = "Tenants",
    request_body = NewKey,
    responses(
        (status = 201, description = "The key, shown only this once.", body = CreatedKey),
        (status = 409, description = "`limit_reached`: the tenant has too many keys."),
    )
)]
pub async fn create_key(admin: Admin, body: Body<NewKey>) -> ApiResult<HttpResponse> {
    let tenant = admin.tenant()?;
    let (api_key, record) = admin.state.keyring.mint(body.read().await?).await?;
    let key = tenant.add_key(record).await?;
    admin.audit(
        "create_key",
        tenant.id(),
        Some(&key.key_id),
        Some(json!({"scopes": key.scopes}).to_string()),
    );
    let secrets = Secrets::new(&admin, &key.key_id, api_key);
    Ok(created_with_secrets(CreatedKey { key, secrets }))
}

#[derive(Serialize, ToSchema)]
pub struct KeyList {
    keys: Vec<Key>,
}

/// List a tenant's keys
#[utoipa::path(get, path = "/admin/tenants/{tenantId}/keys", tag = "Tenants",
    responses((status = 200, description = "Oldest first, without secrets.", body = KeyList)))]
pub async fn list_keys(admin: Admin) -> ApiResult<Json<KeyList>> {
    Ok(Json(KeyList { keys: admin.tenant()?.keys().await? }))
}

/// Revoke a key
///
/// Every server refuses it within two seconds, or within 60 if it cannot read the store's keys.
#[utoipa::path(delete, path = "/admin/tenants/{tenantId}/keys/{keyId}", tag = "Tenants",
    responses((status = 204, description = "Revoked.")))]
pub async fn revoke_key(admin: Admin, request: HttpRequest) -> ApiResult<HttpResponse> {
    let (tenant, key) = (admin.tenant()?, path_parameter(&request, "keyId")?);
    let outcome = tenant.revoke_key(&key).await;
    admin.state.keyring.forget_key(&key);
    outcome?;
    admin.audit("revoke_key", tenant.id(), Some(&key), None);
    Ok(HttpResponse::NoContent().finish())
}
