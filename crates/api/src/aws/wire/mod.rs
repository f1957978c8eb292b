//! AWS's two encodings. Operations see neither: their types follow SQS's JSON protocol, and the
//! Query protocol is translated to and from that shape.

mod query;
mod values;
mod xml;

use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, http::header, web::Bytes};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use usher_domain::{Error, limits};

pub use self::{
    query::form_pairs,
    values::{Entries, Number, RawText},
    xml::writable as writable_in_xml,
};
use super::{
    Service,
    fault::{AwsResult, Code, Fault},
};
use crate::http::{RequestId, bulk_json, parse_json};

const JSON_TYPE: &str = "application/x-amz-json-1.0";
/// How the names of those that carry messages or a filter policy begin.
const LARGE_ACTIONS: [&str; 4] = ["SendMessage", "Publish", "Subscribe", "SetSubscription"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Json,
    Query,
    /// A Query request that asks for its reply's envelope in JSON.
    QueryAsJson,
}

/// How one request and its reply are written.
#[derive(Debug, Clone, Copy)]
pub struct Wire {
    pub protocol: Protocol,
    service: Service,
}

pub struct Input {
    pub action: String,
    parameters: Parameters,
}

enum Parameters {
    Json(Bytes),
    Query(Value),
}

impl Input {
    pub fn parameters<T: DeserializeOwned>(&self) -> AwsResult<T> {
        match &self.parameters {
            Parameters::Json(body) => Ok(parse_json(body)?),
            Parameters::Query(tree) => serde_path_to_error::deserialize(tree)
                .map_err(|error| Fault::invalid(error.to_string())),
        }
    }
}

impl Wire {
    pub fn of(request: &HttpRequest, service: Service) -> Self {
        let header = |name| request.headers().get(name).map_or(&b""[..], |value| value.as_bytes());
        let looks_like_json = !header("x-amz-target").is_empty()
            || header("content-type").starts_with(JSON_TYPE.as_bytes());
        let protocol = if service == Service::Sqs && looks_like_json {
            Protocol::Json
        } else if header("accept").eq_ignore_ascii_case(b"application/json") {
            Protocol::QueryAsJson
        } else {
            Protocol::Query
        };
        Self { protocol, service }
    }

    pub fn read(self, request: &HttpRequest, body: Bytes) -> AwsResult<Input> {
        let size = body.len();
        let (action, parameters) = if self.protocol == Protocol::Json {
            let target =
                request.headers().get("x-amz-target").and_then(|value| value.to_str().ok());
            let action = target.map(|target| target.strip_prefix("AmazonSQS.").unwrap_or(target));
            (action.map(str::to_owned), Parameters::Json(body))
        } else {
            let tree = query::parse(
                self.service,
                form_pairs(request.query_string().as_bytes()).chain(form_pairs(&body)),
            )?;
            (tree["Action"].as_str().map(str::to_owned), Parameters::Query(tree))
        };
        let action = action.ok_or_else(Fault::no_action)?;
        let may_be_large = LARGE_ACTIONS.iter().any(|start| action.starts_with(start));
        if size > limits::REQUEST_BYTES && !may_be_large {
            return Err(Fault::invalid(format!(
                "the request is over {} bytes",
                limits::REQUEST_BYTES
            )));
        }
        Ok(Input { action, parameters })
    }

    /// An operation with no result gives `()`.
    pub fn reply(
        self,
        action: &str,
        output: &impl Serialize,
        id: &RequestId,
    ) -> AwsResult<HttpResponse> {
        let mut response = HttpResponse::Ok();
        response.insert_header(("x-amzn-requestid", id.as_str()));
        if self.protocol == Protocol::Json {
            let body = bulk_json(output)?;
            return Ok(response.content_type(JSON_TYPE).body(if body == b"null" {
                b"{}".into()
            } else {
                body
            }));
        }
        let mut envelope = json!({"ResponseMetadata": {"RequestId": id.as_str()}});
        let result =
            serde_json::to_value(output).map_err(|error| Error::internal(error.to_string()))?;
        if !result.is_null() {
            envelope[format!("{action}Result")] = match self.service {
                Service::Sqs => xml::flattened(action, result),
                Service::Sns | Service::Sts => xml::with_members(result),
            };
        }
        Ok(self.finish_query(response, &format!("{action}Response"), envelope))
    }

    pub fn refuse(self, fault: Fault, id: &RequestId) -> HttpResponse {
        let code = fault.code;
        // Clients look for SQS's own words.
        let message = match (code, self.protocol) {
            (Code::QueueDoesNotExist, Protocol::Json) => {
                "The specified queue does not exist.".into()
            }
            (Code::QueueDoesNotExist, _) => {
                "The specified queue does not exist for this wsdl version.".into()
            }
            _ => fault.message(),
        };
        let blame = if code.is_senders() { "Sender" } else { "Receiver" };
        let mut response = HttpResponse::build(code.status());
        response.insert_header(("x-amzn-requestid", id.as_str()));
        if code == Code::ServiceUnavailable {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        // For the request log.
        response.extensions_mut().insert(fault.cause);

        if self.protocol == Protocol::Json {
            let kind = format!("com.amazonaws.sqs#{}", code.json_type());
            // SDKs take the exception's class from the type, and its code from this header.
            response
                .insert_header(("x-amzn-query-error", format!("{};{blame}", code.query_code())));
            response.content_type(JSON_TYPE).json(json!({"__type": kind, "message": message}))
        } else if code == Code::UnknownOperation {
            response.content_type("text/xml").body("<UnknownOperationException/>\n")
        } else {
            let mut error = json!({"Type": blame, "Code": code.query_code(), "Message": message});
            if self.service == Service::Sqs {
                error["Detail"] = "".into();
            }
            self.finish_query(
                response,
                "ErrorResponse",
                json!({"Error": error, "RequestId": id.as_str()}),
            )
        }
    }

    fn finish_query(
        self,
        mut response: HttpResponseBuilder,
        root: &str,
        envelope: Value,
    ) -> HttpResponse {
        match self.protocol {
            Protocol::QueryAsJson => response.json(json!({root: envelope})),
            _ => {
                response.content_type("text/xml").body(xml::document(self.service, root, &envelope))
            }
        }
    }
}
