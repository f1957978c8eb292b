//! Who is calling. Handlers reach storage only through the extractors here, so none of them
//! ever holds a tenant id that did not come from a credential.

mod api_key;
mod grant;
mod keyring;
mod known_keys;
pub mod transport;

use std::{
    future::{Ready, ready},
    marker::PhantomData,
};

use actix_web::{FromRequest, HttpMessage, HttpRequest, dev::Payload, http::header, web::Data};
use futures_util::future::LocalBoxFuture;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use usher_domain::{
    ErrorKind, Result,
    tenants::{KeyId, Scope, TenantId},
};
use usher_storage::{TenantStore, queues::QueueStore, topics::TopicStore};

pub use self::{api_key::from_64_hex_digits, grant::Grant, keyring::Keyring};
use crate::{
    State,
    http::{ApiError, ApiResult, Peer, RequestId, path_parameter},
};

/// What a route needs of a key.
pub trait Permit: 'static {
    const ANY_OF: &[Scope];
}

pub mod may {
    use usher_domain::tenants::Scope;

    macro_rules! permits {
        ($($name:ident: $($scope:ident)|+;)+) => {$(
            pub struct $name;

            impl super::Permit for $name {
                const ANY_OF: &[Scope] = &[$(Scope::$scope),+];
            }
        )+};
    }

    permits! {
        Send: Send;
        Receive: Receive;
        Manage: Manage;
        Rooms: Rooms;
        Locks: Locks;
        Peek: Receive | Manage;
        SeeQueues: Read | Send | Receive | Manage;
        SeeRooms: Read | Rooms;
        SeeLocks: Read | Locks;
        SeeUsage: Read | Manage;
        Keys: Keys;
        Identify: Send | Receive | Manage | Rooms | Locks | Read | Keys;
    }
}

pub fn bearer_token(request: &HttpRequest) -> Option<&[u8]> {
    let value = request.headers().get(header::AUTHORIZATION)?.as_bytes();
    let (scheme, token) = value.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token.trim_ascii())
}

/// Kept as a digest, so that comparing takes the same time for every guess.
pub struct Token([u8; 32]);

impl Token {
    pub fn new(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }

    pub fn matches(&self, given: &[u8]) -> bool {
        Sha256::digest(given).as_slice().ct_eq(&self.0).into()
    }
}

/// Who has made a request, for its line in the log.
#[derive(Clone)]
pub struct Identity {
    pub tenant: TenantId,
    pub key: KeyId,
}

/// Records a change that was made, whatever the log level.
fn audit(
    request: &HttpRequest,
    state: &State,
    action: &str,
    (tenant, key): (&TenantId, Option<&KeyId>),
    changes: Option<String>,
) {
    tracing::info!(
        target: "usher::audit",
        action,
        %tenant,
        key = key.map(KeyId::as_str),
        changes,
        from = Peer::of(request, state).address().map(tracing::field::display),
        request_id = RequestId::of(request).as_str(),
        "audit"
    );
}

/// The same for a change that a tenant's key has made, to what `subject` names.
pub fn audit_caller(
    request: &HttpRequest,
    state: &State,
    action: &str,
    subject: serde_json::Value,
) {
    let identity = request.extensions().get::<Identity>().cloned();
    if let Some(Identity { tenant, key }) = identity {
        audit(request, state, action, (&tenant, Some(&key)), Some(subject.to_string()));
    }
}

/// A caller with the admin token.
pub struct Admin {
    pub state: Data<State>,
    request: HttpRequest,
}

impl Admin {
    /// The tenant in the path.
    pub fn tenant(&self) -> Result<TenantStore> {
        Ok(self.state.store.tenant(path_parameter(&self.request, "tenantId")?))
    }

    pub fn audit(
        &self,
        action: &str,
        tenant: &TenantId,
        key: Option<&KeyId>,
        changes: Option<String>,
    ) {
        audit(&self.request, &self.state, action, (tenant, key), changes);
    }

    fn check(request: &HttpRequest) -> Result<Self> {
        let state = State::of(request)?;
        let refuse = |detail| Err(ErrorKind::Unauthorized.because(detail));
        match bearer_token(request) {
            Some(token) if state.admin_token.matches(token) => {
                Ok(Self { state, request: request.clone() })
            }
            Some(_) => refuse("this is not the admin token"),
            None => refuse("send the admin token as `Authorization: Bearer <token>`"),
        }
    }
}

impl FromRequest for Admin {
    type Error = ApiError;
    type Future = Ready<ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::check(request).map_err(ApiError))
    }
}

/// A caller whose API key gives the permit `P`.
pub struct Caller<P> {
    pub tenant: TenantStore,
    pub request: HttpRequest,
    pub state: Data<State>,
    pub grant: Grant,
    permit: PhantomData<P>,
}

impl<P: Permit> Caller<P> {
    /// The queue in the path.
    pub fn queue(&self) -> Result<QueueStore> {
        self.tenant.queue_in_reach(path_parameter(&self.request, "queueName")?)
    }

    /// The topic in the path.
    pub fn topic(&self) -> Result<TopicStore> {
        self.tenant.topic_in_reach(path_parameter(&self.request, "topicName")?)
    }

    pub fn audit(&self, action: &str, subject: serde_json::Value) {
        audit_caller(&self.request, &self.state, action, subject);
    }

    async fn check(request: HttpRequest) -> Result<Self> {
        let state = State::of(&request)?;
        let header = request.headers().get("x-api-key").map(|value| value.as_bytes());
        let presented = header.or_else(|| bearer_token(&request)).ok_or_else(|| {
            ErrorKind::Unauthorized.because("send a tenant's API key as `X-API-Key: sk-…`")
        })?;
        let key_id = state.keyring.authenticate(presented).await?;
        let (grant, tenant) = state.keyring.grant::<P>(key_id, &request).await?;
        request.extensions_mut().insert(tenant.id().clone());
        if transport::may_need_tls(&tenant, &request, &state).await? {
            Box::pin(transport::admit_rest_call(&tenant, &request)).await?;
        }
        Ok(Self { tenant, request, grant, state, permit: PhantomData })
    }
}

impl<P: Permit> FromRequest for Caller<P> {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        Box::pin(async { Ok(Self::check(request).await?) })
    }
}
