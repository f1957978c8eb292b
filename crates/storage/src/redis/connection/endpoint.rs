//! Where the store is, and how to log in to it.

use std::{path::Path, sync::Arc};

use fred::types::config::{Config, Server, ServerConfig};

use super::Headroom;

#[derive(Clone)]
pub struct Endpoint {
    pub(super) config: Config,
    /// Set for the store that this process runs.
    pub(super) headroom: Option<Arc<Headroom>>,
}

/// One server of the store.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Address {
    /// The one that the endpoint itself names.
    Only,
    At(Server),
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Only => f.write_str("the store"),
            Self::At(server) => write!(f, "the store's node {}:{}", server.host, server.port),
        }
    }
}

impl Endpoint {
    /// The reasons leave out the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, String> {
        let scheme = url
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase())
            .unwrap_or_default();
        let variant = scheme.strip_prefix("redis").or_else(|| scheme.strip_prefix("valkey"));
        if !matches!(
            variant,
            Some("" | "s" | "+unix" | "-sentinel" | "s-sentinel" | "-cluster" | "s-cluster")
        ) {
            return Err(
                "must begin with redis://, redis-sentinel://, redis-cluster:// or redis+unix://, \
                        with rediss in place of redis for TLS"
                    .to_owned(),
            );
        }
        Config::from_url(url)
            .map(|config| Self { config, headroom: None })
            .map_err(|error| error.details().to_owned())
    }

    pub(crate) fn unix(path: &Path) -> Self {
        let server = ServerConfig::Unix { path: path.into() };
        Self { config: Config { server, ..Config::default() }, headroom: None }
    }

    pub(crate) fn with_headroom(self, headroom: Arc<Headroom>) -> Self {
        Self { headroom: Some(headroom), ..self }
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.config.server.is_clustered()
    }

    pub(super) fn has_failover(&self) -> bool {
        self.is_cluster() || self.config.server.is_sentinel()
    }

    pub(crate) fn node(&self, address: &Address) -> Config {
        match address {
            Address::Only => self.config.clone(),
            Address::At(server) => Config {
                server: ServerConfig::Centralized { server: server.clone() },
                ..self.config.clone()
            },
        }
    }

    /// For a server that is asked where the primaries are. Sentinels have credentials of their own.
    pub(super) fn voter(&self, server: &Server) -> Config {
        let config = self.node(&Address::At(server.clone()));
        match &self.config.server {
            ServerConfig::Sentinel { username, password, .. } => Config {
                username: username.clone(),
                password: password.clone(),
                database: None,
                ..config
            },
            _ => config,
        }
    }
}
