//! Calls the REST API.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::{Method, header::HeaderValue};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

#[derive(Args)]
pub struct Connection {
    /// The server
    #[arg(long, env = "USHER_URL", default_value = "http://127.0.0.1:9010")]
    url: Url,
    /// A tenant's key. Prefer the variable, since other users can see a command line
    #[arg(long, env = "USHER_API_KEY", hide_env_values = true)]
    api_key: String,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    api_key: HeaderValue,
}

#[derive(Debug)]
pub enum Failure {
    /// The server answered, and the same call would get the same answer.
    Refused { code: String, detail: String },
    /// The call may or may not have taken effect, and is worth repeating.
    Unsure(String),
}

impl Failure {
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused { detail, .. } | Self::Unsure(detail)) = self;
        f.write_str(detail)
    }
}

impl std::error::Error for Failure {}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

impl Connection {
    pub fn open(&self) -> Result<Client> {
        ensure!(
            matches!(self.url.scheme(), "http" | "https"),
            "USHER_URL must begin with http:// or https://"
        );
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if self.url.scheme() == "http" {
            // A machine with no root certificates can still use plain HTTP.
            http = http.tls_certs_only([]);
        }
        let api_key = self.api_key.trim().parse().context("USHER_API_KEY is not a key")?;
        Ok(Client { http: http.build()?, base: self.url.clone(), api_key })
    }
}

impl Client {
    /// `path` is the segments after `/api/v1`, not yet encoded.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &Value,
        timeout: Duration,
    ) -> Result<T, Failure> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        let unsure =
            |error: reqwest::Error| Failure::Unsure(format!("{:#}", anyhow::Error::from(error)));
        let request = self.http.request(Method::POST, url).header("x-api-key", &self.api_key);
        let response = request.json(body).timeout(timeout).send().await.map_err(unsure)?;
        let status = response.status();
        if status.is_success() {
            return response.json().await.map_err(unsure);
        }
        let Problem { code, detail } = response.json().await.unwrap_or_else(|_| Problem {
            code: String::new(),
            detail: format!("{} answered {status}", self.base),
        });
        let may_pass = status.is_server_error() || status.as_u16() == 429;
        Err(if may_pass { Failure::Unsure(detail) } else { Failure::Refused { code, detail } })
    }
}
