//! Signature V4, in the `Authorization` header or in the query string.

mod canonical;

use actix_web::{HttpRequest, http::header};
use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use sha2::{Digest, Sha256};
use usher_domain::tenants::KeyId;
use usher_storage::Signer;

use super::{
    Service,
    fault::{AwsResult, Code, Fault},
};
use crate::auth::from_64_hex_digits;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const WINDOW: TimeDelta = TimeDelta::minutes(15);
const LONGEST_EXPIRY: TimeDelta = TimeDelta::days(7);
const REGION_BYTES: usize = 64;

/// A well-formed signature that is within its time.
pub struct Signature {
    pub key_id: KeyId,
    pub region: String,
    pub service: Service,
    timestamp: String,
    signed_headers: String,
    tag: [u8; 32],
}

/// A signature's parts, as the request spells them.
struct Parts {
    credential: String,
    signed_headers: String,
    signature: String,
    signed_at: DateTime<Utc>,
    lifetime: TimeDelta,
}

fn incomplete(what: &str) -> Fault {
    Code::IncompleteSignature.because(format!("the signature lacks a valid {what}"))
}

fn mismatch(reason: String) -> Fault {
    Code::SignatureDoesNotMatch.because(reason)
}

fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    NaiveDateTime::parse_from_str(text, TIME_FORMAT).ok().map(|time| time.and_utc())
}

impl Parts {
    fn from_header(request: &HttpRequest, authorization: &str) -> AwsResult<Self> {
        let fields =
            authorization.strip_prefix(ALGORITHM).ok_or_else(|| incomplete("algorithm"))?;
        let field = |name| {
            let mut pairs = fields.split(',').filter_map(|field| field.trim().split_once('='));
            let (_, value) = pairs.find(|(key, _)| *key == name).ok_or_else(|| incomplete(name))?;
            AwsResult::Ok(value.to_owned())
        };
        let header = |name| request.headers().get(name)?.to_str().ok();
        let signed_at = match header("x-amz-date") {
            Some(text) => parse_time(text),
            None => header("date").and_then(|text| {
                parse_time(text).or_else(|| Some(DateTime::parse_from_rfc2822(text).ok()?.to_utc()))
            }),
        };
        Ok(Self {
            credential: field("Credential")?,
            signed_headers: field("SignedHeaders")?,
            signature: field("Signature")?,
            signed_at: signed_at.ok_or_else(|| incomplete("X-Amz-Date"))?,
            lifetime: WINDOW,
        })
    }

    fn from_query(query: &str) -> AwsResult<Self> {
        let field = |name| {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            let (_, value) = pairs.find(|(key, _)| key == name).ok_or_else(|| incomplete(name))?;
            AwsResult::Ok(value.into_owned())
        };
        let Ok(signature) = field("X-Amz-Signature") else {
            return Err(Code::MissingToken.because("the request is not signed"));
        };
        if field("X-Amz-Algorithm")? != ALGORITHM {
            return Err(incomplete("X-Amz-Algorithm"));
        }
        let lifetime = field("X-Amz-Expires").map_or(Some(WINDOW), |seconds| {
            let lifetime = TimeDelta::seconds(seconds.parse::<u32>().ok()?.into());
            (lifetime <= LONGEST_EXPIRY).then_some(lifetime)
        });
        Ok(Self {
            credential: field("X-Amz-Credential")?,
            signed_headers: field("X-Amz-SignedHeaders")?,
            signature,
            signed_at: parse_time(&field("X-Amz-Date")?).ok_or_else(|| incomplete("X-Amz-Date"))?,
            lifetime: lifetime.ok_or_else(|| incomplete("X-Amz-Expires"))?,
        })
    }
}

impl Signature {
    pub fn of(request: &HttpRequest, now: DateTime<Utc>) -> AwsResult<Self> {
        let Parts { credential, signed_headers, signature, signed_at, lifetime } =
            match request.headers().get(header::AUTHORIZATION) {
                Some(value) => Parts::from_header(request, value.to_str().unwrap_or_default())?,
                None => Parts::from_query(request.query_string())?,
            };
        let scope: Vec<_> = credential.splitn(5, '/').collect();
        let [key_id, date, region, service, "aws4_request"] = scope[..] else {
            return Err(incomplete("Credential"));
        };
        let is_region_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if region.len() > REGION_BYTES || !region.bytes().all(is_region_byte) {
            return Err(incomplete("region"));
        }
        // In strict order, so no header can be named twice to make the canonical request huge.
        let names = || signed_headers.split(';');
        if !names().any(|name| name == "host") || !names().is_sorted_by(|a, b| a < b) {
            return Err(incomplete("SignedHeaders, in order and with host"));
        }
        // It names the operation, so whoever held a presigned URL could otherwise choose another.
        if request.headers().contains_key("x-amz-target")
            && !names().any(|name| name == "x-amz-target")
        {
            return Err(mismatch("X-Amz-Target must be among the SignedHeaders".to_owned()));
        }
        let key_id = key_id
            .parse()
            .map_err(|_| Code::InvalidClientTokenId.because("there is no such access key id"))?;

        let timestamp = signed_at.format(TIME_FORMAT).to_string();
        let service = Service::ALL.into_iter().find(|known| known.name() == service);
        let Some(service) = service.filter(|_| Some(date) == timestamp.get(..8)) else {
            return Err(mismatch(format!(
                "the credential must be scoped to sqs, sns or sts on {timestamp:.8}"
            )));
        };
        if now > signed_at + lifetime || now < signed_at - WINDOW {
            let (state, now) = (
                if now > signed_at { "expired" } else { "not yet current" },
                now.format(TIME_FORMAT),
            );
            return Err(mismatch(format!(
                "Signature {state}: it is from {timestamp}, and it is now {now}"
            )));
        }
        let tag = from_64_hex_digits(&signature)
            .ok_or_else(|| mismatch("the signature must be 64 hex digits".to_owned()))?;
        Ok(Self { key_id, region: region.to_owned(), service, timestamp, signed_headers, tag })
    }

    /// The body is hashed here. What `x-amz-content-sha256` claims about it is never believed.
    pub fn matches(&self, request: &HttpRequest, body: &[u8], secret: &str) -> bool {
        let canonical = canonical::request(request, &self.signed_headers, body);
        let scope = [&self.timestamp[..8], &self.region, self.service.name(), "aws4_request"];
        let first_key = Signer::new(format!("AWS4{secret}").as_bytes());
        let key =
            scope.iter().fold(first_key, |key, part| Signer::new(&key.sign([part.as_bytes()])));
        let digest = hex::encode(Sha256::digest(canonical));
        let signed = [ALGORITHM, &self.timestamp, &scope.join("/"), &digest].join("\n");
        key.verify([signed.as_bytes()], &self.tag)
    }
}
