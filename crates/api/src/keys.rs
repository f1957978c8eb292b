//! A tenant's keys: as the admin manages them, and as the tenant does with the scope `keys`.

use actix_web::{
    HttpRequest, HttpResponse,
    http::header,
    web::{self, Json, ServiceConfig},
};
use serde::Serialize;
use serde_json::json;
use usher_domain::{
    ErrorKind, Result,
    tenants::{Key, KeyId, NewKey, Rights},
};
use usher_storage::{TenantStore, tenants::Maker};
use utoipa::{OpenApi, ToSchema};

use crate::{
    State,
    auth::{Admin, Caller, may},
    http::{ApiResult, Body, path_parameter},
};

#[derive(OpenApi)]
#[openapi(paths(create_own_key, list_own_keys, revoke_own_key))]
pub struct Spec;

/// The admin's are in `admin`.
pub fn routes(routes: &mut ServiceConfig) {
    routes
        .service(web::resource("/api/v1/keys").post(create_own_key).get(list_own_keys))
        .service(web::resource("/api/v1/keys/{keyId}").delete(revoke_own_key));
}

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
    pub fn new(state: &State, id: &KeyId, api_key: String) -> Self {
        let secret_access_key = state.keyring.sqs_secret(id);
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
    let created = create(&admin.state, &tenant, body.read().await?, Maker::Admin).await?;
    let Key { key_id, rights, .. } = &created.key;
    admin.audit("create_key", tenant.id(), Some(key_id), Some(describe(rights).to_string()));
    Ok(created_with_secrets(created))
}

async fn create(
    state: &State,
    tenant: &TenantStore,
    new: NewKey,
    maker: Maker,
) -> Result<CreatedKey> {
    let (api_key, record) = state.keyring.mint(new).await?;
    let key = tenant.add_key(record, maker).await?;
    Ok(CreatedKey { secrets: Secrets::new(state, &key.key_id, api_key), key })
}

/// For the audit, without the fields that set no limit.
fn describe(rights: &Rights) -> serde_json::Value {
    let mut fields = json!(rights);
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    fields
}

async fn revoke(state: &State, tenant: &TenantStore, key: &KeyId) -> Result<()> {
    let outcome = tenant.revoke_key(key).await;
    state.keyring.forget_key(key);
    outcome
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
    revoke(&admin.state, &tenant, &key).await?;
    admin.audit("revoke_key", tenant.id(), Some(&key), None);
    Ok(HttpResponse::NoContent().finish())
}

fn check_within(caller: &Caller<may::Keys>, rights: &Rights) -> Result<()> {
    caller.grant.rights().exceeded_by(rights).map_or(Ok(()), |field| {
        Err(ErrorKind::MissingScope.because(format!(
            "{field}: no key can make or revoke one that goes further than itself, and this one has {}",
            json!(caller.grant.rights())[field]
        )))
    })
}

/// Create a key for your own tenant
///
/// It may reach no further, and last no longer, than the key that makes it. It outlives that key's revocation.
#[utoipa::path(post, path = "/api/v1/keys", tag = "Tenants", request_body = NewKey, responses(
    (status = 201, description = "The key, shown only this once.", body = CreatedKey),
    (status = 409, description = "`limit_reached`: the tenant has too many keys."),
))]
async fn create_own_key(caller: Caller<may::Keys>, body: Body<NewKey>) -> ApiResult<HttpResponse> {
    let new = body.read().await?;
    check_within(&caller, &new.rights()?)?;
    let created = create(&caller.state, &caller.tenant, new, Maker::Tenant).await?;
    let Key { key_id, rights, .. } = &created.key;
    caller.audit("create_key", json!({"keyId": key_id, "rights": describe(rights)}));
    Ok(created_with_secrets(created))
}

/// List your tenant's keys
#[utoipa::path(get, path = "/api/v1/keys", tag = "Tenants", responses(
    (status = 200, description = "Those that this key could revoke, oldest first, without secrets.", body = KeyList),
))]
async fn list_own_keys(caller: Caller<may::Keys>) -> ApiResult<Json<KeyList>> {
    let mut keys = caller.tenant.keys().await?;
    keys.retain(|key| caller.grant.rights().exceeded_by(&key.rights).is_none());
    Ok(Json(KeyList { keys }))
}

/// Revoke one of your tenant's keys
///
/// It must reach no further, and last no longer, than the key that revokes it.
#[utoipa::path(delete, path = "/api/v1/keys/{keyId}", tag = "Tenants",
    responses((status = 204, description = "Revoked.")))]
async fn revoke_own_key(caller: Caller<may::Keys>) -> ApiResult<HttpResponse> {
    let id: KeyId = path_parameter(&caller.request, "keyId")?;
    check_within(&caller, &caller.tenant.key(&id).await?.rights)?;
    revoke(&caller.state, &caller.tenant, &id).await?;
    caller.audit("revoke_key", json!({"keyId": id}));
    Ok(HttpResponse::NoContent().finish())
}
