//! One connection to one server. It never reconnects, so a command is written at most once, and
//! everything sent over it reached the same process.

use std::time::Duration;

use fred::{
    error::{Error, ErrorKind},
    prelude::{Client, ClientLike},
    socket2::TcpKeepalive,
    types::{
        ClusterHash, CustomCommand, Value,
        config::{
            Config, ConnectionConfig, Options, PerformanceConfig, TcpConfig, UnresponsiveConfig,
        },
    },
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{COMMAND_TIMEOUT, LATEST_REPLY};
use crate::reply::Reply;

const QUEUED_COMMANDS: usize = 65_536;
const QUEUED_HINTS: usize = 4096;
/// For questions about the store itself, which must not hold up a failover.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Link {
    pub client: Client,
    pub closed: CancellationToken,
    _router: AbortOnDropHandle<()>,
}

impl Link {
    pub async fn open(config: Config) -> Result<Self, Error> {
        let performance = PerformanceConfig {
            default_command_timeout: COMMAND_TIMEOUT,
            broadcast_channel_capacity: QUEUED_HINTS,
            ..PerformanceConfig::default()
        };
        let connection = ConnectionConfig {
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
        let client = Client::new(config, Some(performance), Some(connection), None);
        let router = AbortOnDropHandle::new(client.init().await?);
        let closed = CancellationToken::new();
        let on_exit = closed.clone().drop_guard();
        let watcher = tokio::spawn(async move { drop((router.await, on_exit)) });
        Ok(Self { client, closed, _router: AbortOnDropHandle::new(watcher) })
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    pub async fn send(
        &self,
        command: &'static str,
        args: Vec<Value>,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        // fred's own methods for scripts would ignore these options.
        let client =
            self.client.with_options(&Options { timeout: Some(timeout), ..Options::default() });
        let reply =
            client.custom(CustomCommand::new_static(command, ClusterHash::Random, false), args);
        let closed = || Error::new(ErrorKind::IO, "the connection closed");
        self.closed.run_until_cancelled(reply).await.ok_or_else(closed)?.map(Reply)
    }

    pub async fn ask(&self, command: &'static str, args: &[&str]) -> Result<Reply, Error> {
        self.send(command, args.iter().map(|arg| (*arg).into()).collect(), QUESTION_TIMEOUT).await
    }
}
