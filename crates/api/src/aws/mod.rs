//! Amazon's protocols: SQS, SNS, and one call of STS. They share a port and credentials, and are told apart
//! by the service that a signature names. Each is a translation onto the storage operations that REST uses.
//!
//! `wire` turns either encoding into the same typed requests, `signature` says who sent them, and each
//! service has a function for each operation.

mod batch;
mod fault;
mod message_attributes;
mod parameters;
mod policy;
mod signature;
mod sns;
mod sqs;
mod sts;
mod wire;

use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    web::{self, Data, ServiceConfig},
};
use chrono::Utc;
use serde::{Serialize, de::DeserializeOwned};
use usher_domain::{ErrorKind, limits, tenants::KeyId};
use usher_storage::TenantStore;

use self::{
    fault::{AwsResult, Code, Fault},
    signature::Signature,
    wire::{Input, Wire},
};
use crate::{
    State,
    auth::{Grant, Permit, audit_caller, transport::may_need_tls},
    http::{FREE_BYTES, RequestId, declared_length, read_bytes},
    metrics::AwsAction,
};

pub fn routes(routes: &mut ServiceConfig) {
    for path in ["/", "/{account:[0-9]{12}}/{queueName}"] {
        routes.service(web::resource(path).post(handle).get(handle));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Service {
    Sqs,
    Sns,
    Sts,
}

impl Service {
    const ALL: [Self; 3] = [Self::Sqs, Self::Sns, Self::Sts];

    fn name(self) -> &'static str {
        match self {
            Self::Sqs => "sqs",
            Self::Sns => "sns",
            Self::Sts => "sts",
        }
    }
}

/// Runs the call's action, if it is among these, for a key with the permit that it needs.
macro_rules! operations {
    ($call:ident to $service:literal: $($name:literal: $permit:ident, $operation:path;)+) => {
        match $call.input.action.as_str() {
            $($name => {
                $call.name_route(concat!($service, ":", $name));
                // Boxed, or every request would be as large as the largest operation.
                Box::pin($call.run::<$crate::auth::may::$permit, _, _>($operation)).await
            })+
            _ => Err($call.invalid_action()),
        }
    };
}

use operations;

/// A request whose signature is right.
struct Call {
    state: Data<State>,
    request: HttpRequest,
    wire: Wire,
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
    fn audit(&self, action: &str, subject: serde_json::Value) {
        audit_caller(&self.call.request, &self.call.state, action, subject);
    }

    /// The key, as an IAM user.
    fn principal(&self) -> String {
        format!("arn:aws:iam::{}:user/{}", self.tenant.id(), self.call.key_id)
    }

    fn trace_header(&self) -> Option<&str> {
        self.call.request.headers().get("x-amzn-trace-id")?.to_str().ok()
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
    let signature = match request.method() == "GET" && request.query_string().is_empty() {
        true => Err(Fault::no_action()),
        false => Signature::of(&request, Utc::now()),
    };
    let service = signature.as_ref().map_or(Service::Sqs, |signature| signature.service);
    let (wire, request_id) = (Wire::of(&request, service), RequestId::of(&request));
    let outcome = async {
        let call = Call::read(state, request, payload, (signature?, wire)).await?;
        match service {
            Service::Sqs => sqs::dispatch(&call).await,
            Service::Sns => Box::pin(sns::dispatch(&call)).await,
            Service::Sts => Box::pin(sts::dispatch(&call)).await,
        }
    };
    outcome.await.unwrap_or_else(|fault| match service {
        Service::Sns => wire.refuse(sns::translate(fault), &request_id),
        Service::Sqs | Service::Sts => wire.refuse(fault, &request_id),
    })
}

impl Call {
    async fn read(
        state: Data<State>,
        request: HttpRequest,
        payload: web::Payload,
        (signature, wire): (Signature, Wire),
    ) -> AwsResult<Self> {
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
        let input = wire.read(&request, body)?;
        let Signature { key_id, region, .. } = signature;
        Ok(Self { state, request, wire, input, key_id, region })
    }

    /// For metrics.
    fn name_route(&self, route: &'static str) {
        self.request.extensions_mut().insert(AwsAction(route));
    }

    fn invalid_action(&self) -> Fault {
        let action = &self.input.action;
        Code::InvalidAction.because(format!("The action {action} is not valid for this endpoint."))
    }

    async fn caller<P: Permit>(&self) -> AwsResult<Caller<'_>> {
        let (grant, tenant) =
            self.state.keyring.grant::<P>(self.key_id.clone(), &self.request).await?;
        let caller = Caller { call: self, grant, tenant };
        if may_need_tls(&caller.tenant, &self.request, &self.state).await? {
            Box::pin(policy::admit_without_tls(&caller)).await?;
        }
        Ok(caller)
    }

    async fn run<P: Permit, I: DeserializeOwned, O: Serialize>(
        &self,
        operation: impl AsyncFnOnce(&Caller<'_>, I) -> AwsResult<O>,
    ) -> AwsResult<HttpResponse> {
        let caller = self.caller::<P>().await?;
        self.reply(&operation(&caller, self.input.parameters()?).await?)
    }

    fn reply(&self, output: &impl Serialize) -> AwsResult<HttpResponse> {
        self.wire.reply(&self.input.action, output, &RequestId::of(&self.request))
    }
}
