//! Amazon SQS's protocol: a translation onto the same storage operations that REST uses.
//!
//! `wire` turns either encoding into the same typed requests, `signature` says who sent them,
//! and `operations` has a function for each.

mod addresses;
mod fault;
mod operations;
mod signature;
mod wire;

use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    web::{self, Data, ServiceConfig},
};
use chrono::Utc;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use usher_domain::{ErrorKind, limits, queues::QueueName, tenants::KeyId};
use usher_storage::TenantStore;

use self::{
    fault::{Code, Fault, SqsResult},
    signature::Signature,
    wire::{Input, Protocol},
};
use crate::{
    State,
    auth::{Grant, Permit, audit_caller},
    http::{FREE_BYTES, RequestId, declared_length, read_bytes},
};

pub fn routes(routes: &mut ServiceConfig) {
    for path in ["/", "/{account:[0-9]{12}}/{queueName}"] {
        routes.service(web::resource(path).post(handle).get(handle));
    }
}

/// A request whose signature is right.
struct Call {
    state: Data<State>,
    request: HttpRequest,
    protocol: Protocol,
    input: Input,
    key_id: KeyId,
    region: String,
}

/// A call whose key is live and has the scope for it.
struct Caller<'a> {
    call: &'a Call,
    grant: Grant,
    tenant: TenantStore,
}

impl Caller<'_> {
    fn audit(&self, action: &str, queue: &QueueName) {
        audit_caller(&self.call.request, &self.call.state, action, json!({"queue": queue}));
    }
}

async fn handle(state: Data<State>, request: HttpRequest, payload: web::Payload) -> HttpResponse {
    let wants_a_page = request
        .headers()
        .get("accept")
        .is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"));
    if wants_a_page && request.uri() == "/" && request.method() == "GET" {
        return HttpResponse::Found().insert_header(("location", "console")).finish();
    }
    let (protocol, request_id) = (Protocol::of(&request), RequestId::of(&request));
    let outcome = async { operations::dispatch(&Call::read(state, request, payload).await?).await };
    outcome.await.unwrap_or_else(|fault| protocol.refuse(fault, &request_id))
}

impl Call {
    async fn read(
        state: Data<State>,
        request: HttpRequest,
        payload: web::Payload,
    ) -> SqsResult<Self> {
        if request.method() == "GET" && request.query_string().is_empty() {
            return Err(Fault::no_action());
        }
        let signature = Signature::of(&request, Utc::now())?;
        // The signature cannot be checked without the body, but a made-up key gets no buffer.
        if declared_length(&request).is_none_or(|length| length > FREE_BYTES) {
            let owner = state.keyring.owner(&signature.key_id).await?;
            request.extensions_mut().insert(owner);
        }
        let limit = limits::request_bytes_for(limits::sqs::BATCH_BYTES);
        let body = read_bytes(&request, payload.into_inner(), limit).await.map_err(|cause| {
            let is_batch = request
                .headers()
                .get("x-amz-target")
                .is_some_and(|t| t == "AmazonSQS.SendMessageBatch");
            match cause.kind {
                ErrorKind::RequestTooLarge if is_batch => Fault { code: Code::BatchTooLong, cause },
                _ => cause.into(),
            }
        })?;

        if !signature.matches(&request, &body, &state.keyring.sqs_secret(&signature.key_id)) {
            state.keyring.owner(&signature.key_id).await?;
            return Err(Code::SignatureDoesNotMatch.because(
                "the signature does not match; check the secret access key, and that no proxy \
                 changes the Host header or the path",
            ));
        }
        let protocol = Protocol::of(&request);
        let input = protocol.read(&request, body)?;
        let Signature { key_id, region, .. } = signature;
        Ok(Self { state, request, protocol, input, key_id, region })
    }

    async fn caller<P: Permit>(&self) -> usher_domain::Result<Caller<'_>> {
        let (grant, tenant) =
            self.state.keyring.grant::<P>(self.key_id.clone(), &self.request).await?;
        Ok(Caller { call: self, grant, tenant })
    }

    async fn run<P: Permit, I: DeserializeOwned, O: Serialize>(
        &self,
        operation: impl AsyncFnOnce(&Caller<'_>, I) -> SqsResult<O>,
    ) -> SqsResult<HttpResponse> {
        let caller = self.caller::<P>().await?;
        self.reply(&operation(&caller, self.input.parameters()?).await?)
    }

    fn reply(&self, output: &impl Serialize) -> SqsResult<HttpResponse> {
        self.protocol.reply(&self.input.action, output, &RequestId::of(&self.request))
    }
}
