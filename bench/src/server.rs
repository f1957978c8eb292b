//! The server under test, with its default settings. Its tenants may fill the whole store.

use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    process::{Child, Command},
};

use crate::http::Target;

const ADMIN_TOKEN: &str = "admin-token-for-the-benchmark";

pub struct Server {
    pub address: String,
    _process: Child,
    data_dir: TempDir,
}

pub struct Tenant {
    pub id: String,
    pub target: Target,
}

impl Server {
    pub async fn start() -> Result<Self> {
        let binary = std::env::current_exe()?.with_file_name("usher");
        // Beside the binary, because /tmp is often in memory, where an fsync costs nothing.
        let data_dir = TempDir::new_in(binary.parent().context("no folder")?)?;
        let mut process = Command::new(&binary)
            .args(["serve", "--listen", "127.0.0.1:0", "--log-level", "warn", "--data-dir"])
            .arg(data_dir.path())
            .env("USHER_ADMIN_TOKEN", ADMIN_TOKEN)
            .env_remove("USHER_REDIS_URL")
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", binary.display()))?;
        let mut lines = BufReader::new(process.stdout.take().context("no output")?).lines();
        loop {
            let line = lines.next_line().await?.context("the server did not start")?;
            if let Some((_, address)) = line.split_once("listening on http://") {
                return Ok(Self { address: address.into(), _process: process, data_dir });
            }
        }
    }

    pub fn target(&self, headers: String) -> Target {
        Target { address: self.address.clone(), headers }
    }

    pub async fn tenant(&self, name: &str) -> Result<Tenant> {
        let mut admin =
            self.target(format!("Authorization: Bearer {ADMIN_TOKEN}\r\n")).connect().await?;
        let tenant: Value = admin
            .post(
                "/admin/tenants",
                &json!({"name": name, "limits": {"maxStoredBytes": 1_u64 << 40}}).to_string(),
            )
            .await?;
        let field = |name: &str| tenant[name].as_str().context("the tenant is incomplete");
        Ok(Tenant {
            id: field("tenantId")?.into(),
            target: self.target(format!("X-API-Key: {}\r\n", field("apiKey")?)),
        })
    }

    /// In bytes.
    pub async fn store_memory(&self) -> Result<usize> {
        let mut store = UnixStream::connect(self.data_dir.path().join("store/redis.sock")).await?;
        store.write_all(b"INFO memory\r\n").await?;
        let mut lines = BufReader::new(store).lines();
        loop {
            if let Some(bytes) =
                lines.next_line().await?.context("no reply")?.strip_prefix("used_memory:")
            {
                return Ok(bytes.parse()?);
            }
        }
    }
}
