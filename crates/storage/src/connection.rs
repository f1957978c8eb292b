//! The link to Redis. A command is written at most once, and every wait has a limit.

use std::{path::Path, time::Duration};

use fred::{
    bytes_utils::Str,
    prelude::{Client, ClientLike},
    socket2::TcpKeepalive,
    types::{
        ClusterHash, ConnectHandle, CustomCommand, Key, Value,
        config::{
            Config, ConnectionConfig, Options, PerformanceConfig, ReconnectPolicy, ServerConfig,
            TcpConfig, UnresponsiveConfig,
        },
    },
};
use tokio_util::task::AbortOnDropHandle;
use usher_domain::{Error, ErrorKind, Result};

use crate::{OpenError, reply::Reply, script::Script};

pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection that owes a reply for this long is given up.
pub const LATEST_REPLY: Duration = Duration::from_secs(15);
const RECONNECT_DELAY: Duration = Duration::from_millis(100);
const QUEUED_COMMANDS: usize = 65_536;
const QUEUED_HINTS: usize = 4096;

/// Where the store is.
#[derive(Clone)]
pub struct Endpoint(Config);

impl Endpoint {
    pub fn parse(url: &str) -> Result<Self, String> {
        // The reasons leave out the URL, which may hold a password.
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("redis" | "redis+unix")) {
            return Err("must begin with redis:// or redis+unix://".to_owned());
        }
        Config::from_url(url).map(Self).map_err(|error| error.details().to_owned())
    }

    pub(crate) fn unix(path: &Path) -> Self {
        Self(Config { server: ServerConfig::Unix { path: path.into() }, ..Config::default() })
    }
}

pub struct Connection {
    pub client: Client,
    _router: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> Result<Self, OpenError> {
        let (client, first_router) = connect_once_loaded(endpoint).await?;
        let supervised = client.clone();
        let router = tokio::spawn(async move {
            // fred reconnects by itself, but gives up on some errors, such as a refused password.
            let mut router = AbortOnDropHandle::new(first_router);
            loop {
                let _ = router.await;
                tokio::time::sleep(RECONNECT_DELAY).await;
                router = AbortOnDropHandle::new(supervised.connect());
            }
        });
        Ok(Self { client, _router: AbortOnDropHandle::new(router) })
    }

    pub async fn run(&self, script: &Script, keys: Vec<Key>, args: Vec<Value>) -> Result<Reply> {
        self.run_within(COMMAND_TIMEOUT, script, keys, args).await
    }

    pub async fn run_within(
        &self,
        timeout: Duration,
        script: &Script,
        keys: Vec<Key>,
        args: Vec<Value>,
    ) -> Result<Reply> {
        self.check_connected()?;
        let client =
            self.client.with_options(&Options { timeout: Some(timeout), ..Options::default() });
        let slot = keys.first().map(Key::cluster_hash);
        let mut words = vec![Value::Null, (keys.len() as u32).into()];
        words.extend(keys.into_iter().map(|key| Value::Bytes(key.into_bytes())).chain(args));
        // fred's own script methods ignore a client's options.
        let send = |command, script: &Str| {
            let mut words = words.clone();
            words[0] = script.clone().into();
            client.custom(CustomCommand::new_static(command, slot, false), words)
        };
        let result = match send("EVALSHA", &script.bundle().sha1).await {
            // The script surely did not run, and EVAL caches it on the one node that needs it.
            Err(error) if error.details().starts_with("NOSCRIPT") => {
                send("EVAL", &script.bundle().source).await
            }
            result => result,
        };
        result.map(Reply).map_err(|error| classify(script.name, &error))
    }

    /// Runs a command whose first argument, if it has a key, is that key.
    pub async fn call(&self, command: &'static str, args: &[&str]) -> Result<Reply> {
        self.check_connected()?;
        let custom = CustomCommand::new_static(command, ClusterHash::FirstKey, false);
        let result = self.client.custom(custom, args.to_vec()).await;
        result.map(Reply).map_err(|error| classify(command, &error))
    }

    fn check_connected(&self) -> Result<()> {
        if self.client.is_connected() {
            Ok(())
        } else {
            Err(ErrorKind::Unavailable.because("the store cannot be reached; try again shortly"))
        }
    }
}

async fn connect_once_loaded(endpoint: &Endpoint) -> Result<(Client, ConnectHandle), OpenError> {
    let mut announced = false;
    loop {
        let client = client_for(endpoint);
        match client.init().await {
            Ok(router) => return Ok((client, router)),
            Err(error) if error.details().starts_with("LOADING") => {}
            Err(error) => return Err(OpenError::Unreachable(error.details().into())),
        }
        if !std::mem::replace(&mut announced, true) {
            tracing::info!("waiting for the store to load its data");
        }
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}

fn client_for(endpoint: &Endpoint) -> Client {
    let performance = PerformanceConfig {
        default_command_timeout: COMMAND_TIMEOUT,
        broadcast_channel_capacity: QUEUED_HINTS,
        ..PerformanceConfig::default()
    };
    let connection = ConnectionConfig {
        // By default fred sends a command again after a reconnect, which would run it twice.
        max_command_attempts: 1,
        max_command_buffer_len: QUEUED_COMMANDS,
        connection_timeout: COMMAND_TIMEOUT,
        internal_command_timeout: COMMAND_TIMEOUT,
        unresponsive: UnresponsiveConfig {
            max_timeout: Some(LATEST_REPLY),
            interval: Duration::from_secs(1),
        },
        tcp: TcpConfig {
            nodelay: Some(true),
            keepalive: Some(TcpKeepalive::new().with_time(Duration::from_secs(15))),
            ..TcpConfig::default()
        },
        ..ConnectionConfig::default()
    };
    let forever = ReconnectPolicy::new_constant(0, RECONNECT_DELAY.as_millis() as u32);
    Client::new(endpoint.0.clone(), Some(performance), Some(connection), Some(forever))
}

pub fn unanswered() -> Error {
    ErrorKind::Unavailable
        .because("the store did not answer, so the call may or may not have taken effect")
}

fn classify(operation: &str, error: &fred::error::Error) -> Error {
    if *error.kind() == fred::error::ErrorKind::Backpressure {
        return ErrorKind::Overloaded.because("too many calls are waiting for the store");
    }
    match error.details().split(' ').next() {
        Some("OOM") => ErrorKind::StoreFull.because(
            "the store's memory is full, so nothing was added; \
             receive and delete messages, or give the store more memory",
        ),
        Some("ERR" | "WRONGTYPE" | "NOPERM" | "CROSSSLOT") => {
            Error::internal(format!("{operation}: {}", error.details()))
        }
        _ => {
            tracing::debug!(operation, %error, "the store did not answer");
            unanswered()
        }
    }
}
