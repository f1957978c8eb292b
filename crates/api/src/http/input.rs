//! Reads bodies, query strings and path parameters, with errors that name the field.

use std::{
    future::{Ready, ready},
    marker::PhantomData,
    str::FromStr,
    time::Duration,
};

use actix_web::{
    FromRequest, HttpMessage, HttpRequest,
    dev::Payload,
    http::header::{self, ContentEncoding, HeaderName},
    web::{Bytes, BytesMut},
};
use futures_util::StreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::error::Category;
use tokio::time::{Instant, timeout_at};
use usher_domain::{Error, ErrorKind, Result, limits, queues::TraceParent, tenants::TenantId};

use super::ApiError;
use crate::State;

/// For a field that parses its own JSON, and finds it malformed.
pub const HALF_A_CHARACTER: &str = "a string holds half of a character";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Room is made for this much of a body before it comes, which saves copying it as it grows. Pages that
/// are not written to take no memory.
const MOST_RESERVED: usize = 128 * limits::KIB;

/// A JSON body, whatever its content type says. Nothing is read until the handler asks, so a
/// caller without credentials cannot make the server buffer anything.
pub struct Body<T> {
    request: HttpRequest,
    payload: Payload,
    shape: PhantomData<T>,
}

impl<T> FromRequest for Body<T> {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        ready(Ok(Self { request: request.clone(), payload: payload.take(), shape: PhantomData }))
    }
}

impl<T: DeserializeOwned> Body<T> {
    pub fn traceparent(&self) -> Option<TraceParent> {
        traceparent(&self.request)
    }

    pub async fn read(self) -> Result<T> {
        self.read_up_to(limits::REQUEST_BYTES).await
    }

    pub async fn read_up_to(self, limit: usize) -> Result<T> {
        // Ignoring a misplaced field can do harm: `purge?state=dead` would take the live messages.
        if let Some((name, _)) =
            url::form_urlencoded::parse(self.request.query_string().as_bytes()).next()
        {
            return Err(Error::invalid("this route takes a JSON body, not a query string").at(name));
        }
        parse_json(&read_bytes(&self.request, self.payload, limit).await?)
    }
}

pub fn declared_length(request: &HttpRequest) -> Option<usize> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// One that is malformed is ignored, as W3C Trace Context asks.
pub fn traceparent(request: &HttpRequest) -> Option<TraceParent> {
    const NAME: HeaderName = HeaderName::from_static("traceparent");
    request.headers().get(NAME)?.to_str().ok()?.parse().ok()
}

/// The body counts against the server's budget until the request is over.
pub async fn read_bytes(
    request: &HttpRequest,
    mut payload: Payload,
    limit: usize,
) -> Result<Bytes> {
    let too_large =
        || ErrorKind::RequestTooLarge.because(format!("the request's body is over {limit} bytes"));
    if declared_length(request) > Some(limit) {
        return Err(too_large());
    }
    let mut body =
        BytesMut::with_capacity(declared_length(request).unwrap_or(0).min(MOST_RESERVED));
    let tenant = request.extensions().get::<TenantId>().cloned();
    let mut charge = State::of(request)?.budget.open(tenant);
    let deadline = Instant::now() + BODY_TIMEOUT;
    let too_slow = |_| Error::invalid(format!("the body took over {BODY_TIMEOUT:?} to arrive"));
    while let Some(chunk) = timeout_at(deadline, payload.next()).await.map_err(too_slow)? {
        let chunk =
            chunk.map_err(|error| Error::invalid(format!("the body broke off: {error}")))?;
        if body.len() + chunk.len() > limit {
            return Err(too_large());
        }
        charge.raise_to(body.len() + chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    refuse_compression(request, &body)?;
    request.extensions_mut().insert(charge);
    Ok(body.freeze())
}

fn refuse_compression(request: &HttpRequest, body: &[u8]) -> Result<()> {
    let declared = request.headers().get(header::CONTENT_ENCODING);
    let encoding = match declared.and_then(|name| name.to_str().ok()?.parse().ok()) {
        None | Some(ContentEncoding::Identity) if body.starts_with(GZIP_MAGIC) => {
            ContentEncoding::Gzip
        }
        None | Some(ContentEncoding::Identity) => return Ok(()),
        Some(encoding) => encoding,
    };
    let name = encoding.as_str();
    Err(Error::invalid(format!(
        "Content-Encoding: {name} is not supported; send the body uncompressed"
    )))
}

/// An empty body counts as `{}`.
pub fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    let body = body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body);
    let body = match body.trim_ascii_start().first() {
        None => b"{}",
        Some(b'{') => body,
        // serde would read a list as the fields in order.
        Some(_) => return Err(ErrorKind::MalformedJson.because("expected a JSON object in UTF-8")),
    };
    serde_json::from_slice(body).map_err(|error| {
        if error.classify() != Category::Data || error.to_string().starts_with(HALF_A_CHARACTER) {
            return ErrorKind::MalformedJson
                .because(format!("the body is not valid JSON: {error}"));
        }
        // Tracking the path slows parsing, so it is done only to explain a failure.
        let mut input = serde_json::Deserializer::from_slice(body);
        let path =
            serde_path_to_error::deserialize::<_, T>(&mut input).err().map(|e| e.path().clone());
        let position = format!(" at line {} column {}", error.line(), error.column());
        invalid_at(path, error.to_string().trim_end_matches(&position))
    })
}

fn invalid_at(path: Option<serde_path_to_error::Path>, reason: &str) -> Error {
    let error = Error::invalid(reason.to_owned());
    match path {
        Some(path) if path.iter().next().is_some() => error.at(path),
        _ => error,
    }
}

/// A query string. Like a body, it is parsed only once the caller is known.
pub struct Query<T>(HttpRequest, PhantomData<T>);

impl<T> FromRequest for Query<T> {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Ok(Self(request.clone(), PhantomData)))
    }
}

impl<T: DeserializeOwned> Query<T> {
    pub fn read(&self) -> Result<T> {
        let pairs = url::form_urlencoded::parse(self.0.query_string().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map_err(|error| invalid_at(Some(error.path().clone()), &error.inner().to_string()))
    }
}

pub fn path_parameter<T: FromStr<Err: ToString>>(request: &HttpRequest, name: &str) -> Result<T> {
    let text = request.match_info().get(name).unwrap_or_default();
    text.parse().map_err(|error: T::Err| Error::invalid(error.to_string()).at(name))
}
