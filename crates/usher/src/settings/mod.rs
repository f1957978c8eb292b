//! The server's settings: from flags, then the environment, then a TOML file.

mod sources;

use std::{net::IpAddr, num::NonZero, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use ipnet::IpNet;
use serde::Serialize;
use tracing::level_filters::LevelFilter;
use url::Url;
use usher_storage::{Durability, Endpoint, SpillSettings, SpillUrl, StoreDisk};

use self::sources::Sources;
use crate::{
    data_dir::{SPILL_DIR, STORE_DIR},
    logging::LogFormat,
};

const SHORTEST_CREDENTIAL: usize = 16;
const MOST_WORKERS: usize = 512;
const LEAST_STORE_MEMORY_MB: u32 = 8;
/// A load balancer must close an idle connection first, and Google's keeps one for 600 seconds.
const KEEP_ALIVE: Duration = Duration::from_secs(620);
const LONGEST_KEEP_ALIVE_SECONDS: u64 = 86_400;

/// Credentials have no flags, because other users of a machine can see a command line.
#[derive(Args, Serialize)]
#[command(after_help = "Each flag is also a USHER_* variable and a key of the TOML file, \
                        as are USHER_ADMIN_TOKEN, USHER_METRICS_TOKEN and USHER_SECRET, which have no flags.")]
pub struct Flags {
    /// A TOML file of settings
    #[arg(long, env = "USHER_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1:9010]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// A PEM certificate chain, to serve HTTPS
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<String>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<String>,
    /// Where the embedded store and its credentials are kept [default: ~/.usher]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// The embedded store's memory cap [default: 1024]
    #[arg(long, value_name = "MIB")]
    store_memory_mb: Option<String>,
    /// An outside store, in place of the embedded one
    #[arg(long, value_name = "URL")]
    redis_url: Option<String>,
    /// Where backlogs go: file://, s3://, gs:// or az:// [default: spill in the data directory]
    #[arg(long, value_name = "URL")]
    spill_url: Option<String>,
    /// The most that is spilled [default: 65536]
    #[arg(long, value_name = "MIB")]
    spill_mb: Option<String>,
    /// What an outside store must promise: strict, replicated or relaxed [default: strict]
    #[arg(long, value_name = "LEVEL")]
    durability: Option<String>,
    /// The address at which callers reach the server [default: each request's Host]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Addresses or networks, with commas between, whose X-Forwarded-* headers count [default: none]
    #[arg(long, value_name = "LIST")]
    trusted_proxies: Option<String>,
    /// How long an idle connection is kept [default: 620]
    #[arg(long, value_name = "SECONDS")]
    keep_alive_seconds: Option<String>,
    /// Threads that serve HTTP [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    workers: Option<String>,
    /// text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    /// error, warn, info or debug [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
}

pub struct Settings {
    pub listen: String,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub store: StoreSettings,
    /// Without one, the embedded store has a folder, and an outside store nothing.
    pub spill_url: Option<SpillUrl>,
    pub spill_mb: u32,
    pub durability: Durability,
    pub metrics_token: Option<String>,
    pub public_url: Option<String>,
    pub trusted_proxies: Vec<IpNet>,
    pub keep_alive: Duration,
    pub workers: Option<NonZero<usize>>,
    pub log_format: LogFormat,
    pub log_level: LevelFilter,
}

pub enum StoreSettings {
    /// Credentials that are not given are kept in the data directory.
    Embedded {
        data_dir: PathBuf,
        memory_mb: u32,
        admin_token: Option<String>,
        secret: Option<String>,
    },
    Outside {
        endpoint: Box<Endpoint>,
        admin_token: String,
        secret: String,
    },
}

impl StoreSettings {
    pub fn secret(&self) -> Option<&str> {
        match self {
            Self::Embedded { secret, .. } => secret.as_deref(),
            Self::Outside { secret, .. } => Some(secret),
        }
    }

    pub fn admin_token(&self) -> Option<&str> {
        match self {
            Self::Embedded { admin_token, .. } => admin_token.as_deref(),
            Self::Outside { admin_token, .. } => Some(admin_token),
        }
    }
}

impl Settings {
    /// The data directory must exist.
    pub fn spill(&self) -> Result<Option<SpillSettings>> {
        let (url, store_disk) = match (&self.store, self.spill_url.clone()) {
            (StoreSettings::Outside { .. }, None) => return Ok(None),
            (StoreSettings::Outside { .. }, Some(url)) => (url, None),
            (StoreSettings::Embedded { data_dir, memory_mb, .. }, url) => (
                url.map_or_else(|| SpillUrl::of_folder(data_dir, SPILL_DIR), Ok)?,
                Some(StoreDisk::new(data_dir.join(STORE_DIR), u64::from(*memory_mb) << 20)),
            ),
        };
        Ok(Some(SpillSettings { url, capacity: u64::from(self.spill_mb) << 20, store_disk }))
    }

    pub fn load(flags: &Flags) -> Result<Self> {
        let mut sources = Sources::read(flags.config.as_deref(), flags)?;
        let listen = sources.take("listen", parse_listen)?;
        let tls = [sources.take("tls_cert", parse_path)?, sources.take("tls_key", parse_path)?];
        let data_dir = sources.take("data_dir", parse_path)?;
        let memory_mb = sources.take("store_memory_mb", parse_store_memory)?.unwrap_or(1024);
        let endpoint =
            sources.take("redis_url", |url| Endpoint::parse(url).map_err(|e| anyhow!(e)))?;
        let spill_url =
            sources.take("spill_url", |url| SpillUrl::parse(url).map_err(|e| anyhow!(e)))?;
        let spill_mb =
            sources.take("spill_mb", |text| text.parse().context("must be a number of MiB"))?;
        let durability = sources.take("durability", parse_durability)?;
        let admin_token = sources.take("admin_token", parse_credential)?;
        let metrics_token = sources.take("metrics_token", parse_credential)?;
        let secret = sources.take("secret", parse_credential)?;
        let public_url = sources.take("public_url", parse_public_url)?;
        let trusted_proxies = sources.take("trusted_proxies", parse_networks)?;
        let keep_alive = sources.take("keep_alive_seconds", parse_keep_alive)?;
        let workers = sources.take("workers", parse_workers)?;
        let log_format = sources.take("log_format", |text| {
            LogFormat::from_str(text, true).map_err(|_| anyhow!("must be text or json"))
        })?;
        let log_level = sources.take("log_level", |text| Ok(text.parse()?))?;
        sources.refuse_the_rest()?;

        let tls = match tls {
            [Some(_), None] | [None, Some(_)] => {
                bail!("USHER_TLS_CERT and USHER_TLS_KEY must be set together")
            }
            [certificates, key] => certificates.zip(key),
        };
        let needed =
            |name| format!("{name} must be set when USHER_REDIS_URL is, alike on every server");
        let store = match endpoint {
            Some(endpoint) => StoreSettings::Outside {
                endpoint: Box::new(endpoint),
                admin_token: admin_token.with_context(|| needed("USHER_ADMIN_TOKEN"))?,
                secret: secret.with_context(|| needed("USHER_SECRET"))?,
            },
            None if durability == Some(Durability::Replicated) => {
                bail!(
                    "USHER_DURABILITY=replicated needs USHER_REDIS_URL: the embedded store has no replicas"
                )
            }
            None => {
                let data_dir = data_dir.map_or_else(|| parse_path("~/.usher"), Ok)?;
                StoreSettings::Embedded { data_dir, memory_mb, admin_token, secret }
            }
        };
        Ok(Self {
            listen: listen.unwrap_or_else(|| "127.0.0.1:9010".to_owned()),
            tls,
            store,
            spill_url,
            spill_mb: spill_mb.unwrap_or(65_536),
            durability: durability.unwrap_or(Durability::Strict),
            metrics_token,
            public_url,
            trusted_proxies: trusted_proxies.unwrap_or_default(),
            keep_alive: keep_alive.unwrap_or(KEEP_ALIVE),
            workers,
            log_format: log_format.unwrap_or(LogFormat::Text),
            log_level: log_level.unwrap_or(LevelFilter::INFO),
        })
    }
}

fn parse_listen(text: &str) -> Result<String> {
    match text.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
        {
            Ok(text.to_owned())
        }
        _ => bail!("must be a host and a port, such as 127.0.0.1:9010"),
    }
}

/// No shell expands a `~` in a file.
pub fn parse_path(text: &str) -> Result<PathBuf> {
    let Some(below_home) = text.strip_prefix("~/") else { return Ok(text.into()) };
    let home = std::env::home_dir().context("there is no home directory; set USHER_DATA_DIR")?;
    Ok(home.join(below_home))
}

fn parse_store_memory(text: &str) -> Result<u32> {
    let mebibytes = text.parse().ok().filter(|mebibytes| *mebibytes >= LEAST_STORE_MEMORY_MB);
    mebibytes.with_context(|| format!("must be a number of MiB, at least {LEAST_STORE_MEMORY_MB}"))
}

fn parse_durability(text: &str) -> Result<Durability> {
    match text.to_ascii_lowercase().as_str() {
        "strict" => Ok(Durability::Strict),
        "replicated" => Ok(Durability::Replicated),
        "relaxed" => Ok(Durability::Relaxed),
        _ => bail!("must be strict, replicated or relaxed"),
    }
}

pub fn parse_credential(text: &str) -> Result<String> {
    let credential = text.trim();
    ensure!(
        credential.len() >= SHORTEST_CREDENTIAL,
        "must be at least {SHORTEST_CREDENTIAL} characters; `openssl rand -hex 32` makes a good one"
    );
    Ok(credential.to_owned())
}

fn parse_public_url(text: &str) -> Result<String> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.query().is_none()
            && url.fragment().is_none()
    };
    let url = Url::parse(text).ok().filter(is_base);
    let url = url.context("must be a URL such as https://usher.example.com")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn parse_networks(text: &str) -> Result<Vec<IpNet>> {
    let network = |item: &str| {
        let parsed = item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from));
        parsed.map_err(|_| anyhow!("'{item}' is not an address, or a network such as 10.0.0.0/8"))
    };
    text.split([',', ' ']).filter(|item| !item.is_empty()).map(network).collect()
}

fn parse_keep_alive(text: &str) -> Result<Duration> {
    let seconds =
        text.parse().ok().filter(|seconds| (1..=LONGEST_KEEP_ALIVE_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs).with_context(|| {
        format!("must be a number of seconds from 1 to {LONGEST_KEEP_ALIVE_SECONDS}")
    })
}

fn parse_workers(text: &str) -> Result<NonZero<usize>> {
    let workers = text.parse().ok().filter(|count: &NonZero<usize>| count.get() <= MOST_WORKERS);
    workers.with_context(|| format!("must be a number from 1 to {MOST_WORKERS}"))
}
