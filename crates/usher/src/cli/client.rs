//! Finds the server and its credentials, and calls the REST API.

use std::{
    env, fmt, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::{Method, header::HeaderValue};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::{Host, Url};

use crate::{
    data_dir::{ADMIN_TOKEN_FILE, URL_FILE, read_credential},
    settings::parse_path,
};

const DEFAULT_URL: &str = "http://127.0.0.1:9010";
/// Where the package's service keeps its data.
const SERVICE_DATA_DIR: &str = "/var/lib/usher";
/// Long enough for the longest poll, and for a large redrive.
const TIMEOUT: Duration = Duration::from_secs(600);
const PAGE: usize = 1000;

#[derive(Args)]
pub struct Connection {
    /// The server [default: the one on this machine]
    #[arg(long, global = true, env = "USHER_URL")]
    url: Option<Url>,
    /// A tenant's key. Prefer the variable, since other users can see a command line
    #[arg(long, global = true, env = "USHER_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
}

#[derive(Debug)]
pub enum Failure {
    /// The server answered, and the same call would get the same answer.
    Refused { status: u16, code: String, detail: String },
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

/// 2 is taken by mistakes on the command line, and 3 by a receive that found nothing.
pub fn exit_code_for(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Failure::Refused { status: 404, .. }) => 4,
        Some(Failure::Refused { status: 401 | 403, .. }) => 5,
        Some(Failure::Unsure(_)) => 6,
        _ => 1,
    }
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

/// The data directory of a server on this machine, if there is one that this user can read.
fn local_data_dir() -> Option<PathBuf> {
    let candidates = match env::var("USHER_DATA_DIR") {
        Ok(given) if !given.is_empty() => vec![given],
        _ => vec!["~/.usher".to_owned(), SERVICE_DATA_DIR.to_owned()],
    };
    candidates
        .iter()
        .filter_map(|dir| parse_path(dir).ok())
        .find(|dir| dir.join(URL_FILE).is_file())
}

fn url_in(data_dir: &Path) -> Option<Url> {
    fs::read_to_string(data_dir.join(URL_FILE)).ok()?.parse().ok()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

impl Connection {
    pub fn as_tenant(&self) -> Result<Client> {
        let key =
            self.api_key.as_deref().filter(|key| !key.is_empty()).context(
                "set USHER_API_KEY to a tenant's key; `usher tenant create NAME` makes one",
            )?;
        Client::new(self.url()?, key)
    }

    pub fn as_admin(&self) -> Result<Client> {
        let url = self.url()?;
        if let Some(token) = env::var("USHER_ADMIN_TOKEN").ok().filter(|token| !token.is_empty()) {
            return Client::new(url, &token);
        }
        // The token goes only to the server that it belongs to; another port may be a tunnel.
        let address = |url: &Url| url.as_str().replacen("//localhost:", "//127.0.0.1:", 1);
        let data_dir = local_data_dir()
            .filter(|dir| url_in(dir).is_some_and(|own| address(&own) == address(&url)));
        let advice = "set USHER_ADMIN_TOKEN, or run this on the server's machine as a user who can read its data directory";
        Client::new(
            url,
            &read_credential(&data_dir.context(advice)?.join(ADMIN_TOKEN_FILE)).context(advice)?,
        )
    }

    fn url(&self) -> Result<Url> {
        let url = self
            .url
            .clone()
            .or_else(|| url_in(&local_data_dir()?))
            .map_or_else(|| DEFAULT_URL.parse(), Ok)?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "USHER_URL must begin with http:// or https://"
        );
        Ok(url)
    }
}

impl Client {
    fn new(base: Url, credential: &str) -> Result<Self> {
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if base.scheme() == "http" {
            // A machine with no root certificates can still use plain HTTP.
            http = http.tls_certs_only([]);
        }
        if is_loopback(&base) {
            http = http.no_proxy();
        }
        let authorization = format!("Bearer {}", credential.trim())
            .parse()
            .context("the credential is malformed")?;
        Ok(Self {
            http: http.connect_timeout(Duration::from_secs(10)).build()?,
            base,
            authorization,
        })
    }

    /// A route with its `{}` filled from `names`, which need no encoding.
    pub fn url(&self, route: &str, names: &[&str]) -> Url {
        let (mut url, mut names) = (self.base.clone(), names.iter().copied());
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(
                route
                    .split('/')
                    .filter_map(|part| if part == "{}" { names.next() } else { Some(part) }),
            );
        }
        url
    }

    pub async fn get(&self, url: Url) -> Result<Value, Failure> {
        self.call(Method::GET, url, &Value::Null).await
    }

    pub async fn post(&self, url: Url, body: &Value) -> Result<Value, Failure> {
        self.call(Method::POST, url, body).await
    }

    pub async fn delete(&self, url: Url) -> Result<(), Failure> {
        self.call(Method::DELETE, url, &Value::Null).await.map(drop)
    }

    pub async fn call(&self, method: Method, url: Url, body: &Value) -> Result<Value, Failure> {
        self.call_within(TIMEOUT, method, url, body).await
    }

    /// Every page of a list whose items are in `field`.
    pub async fn list(
        &self,
        url: Url,
        field: &str,
        pattern: Option<&str>,
    ) -> Result<Vec<Value>, Failure> {
        let (mut all, mut offset) = (Vec::new(), 0);
        loop {
            let mut url = url.clone();
            let paging = [("limit", PAGE.to_string()), ("offset", offset.to_string())];
            url.query_pairs_mut()
                .extend_pairs(paging)
                .extend_pairs(pattern.map(|pattern| ("namePattern", pattern)));
            let reply = self.get(url).await?;
            let (stated, page) = (reply["nextOffset"].as_u64(), items(reply, field));
            let next = stated.or((page.len() == PAGE).then_some(offset + PAGE as u64));
            all.extend(page);
            match next {
                Some(next) => offset = next,
                None => return Ok(all),
            }
        }
    }

    pub async fn call_within<T: DeserializeOwned>(
        &self,
        timeout: Duration,
        method: Method,
        url: Url,
        body: &Value,
    ) -> Result<T, Failure> {
        let unsure =
            |error: reqwest::Error| Failure::Unsure(format!("{:#}", anyhow::Error::from(error)));
        let request = self
            .http
            .request(method, url)
            .header("authorization", &self.authorization)
            .timeout(timeout);
        let response = if body.is_null() { request } else { request.json(body) }
            .send()
            .await
            .map_err(unsure)?;
        let (status, bytes) = (response.status(), response.bytes().await.map_err(unsure)?);
        let strange = format!("{} answered {status}, but not as Usher would", self.base);
        if status.is_success() {
            return serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes })
                .map_err(|_| Failure::Unsure(strange));
        }
        let Problem { code, detail } = serde_json::from_slice(&bytes)
            .unwrap_or(Problem { code: String::new(), detail: strange });
        let may_pass = status.is_server_error() || status.as_u16() == 429;
        Err(if may_pass {
            Failure::Unsure(detail)
        } else {
            Failure::Refused { status: status.as_u16(), code, detail }
        })
    }
}

pub fn items(mut reply: Value, field: &str) -> Vec<Value> {
    match reply.get_mut(field).map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}
