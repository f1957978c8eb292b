//! The server under test, with its default settings. Its tenants may fill the whole store.

use std::{fs, path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{SYNCED, redis::Redis, rest::Queue, sqs::Credentials};
use crate::{
    http::Target,
    life_cycle::Load,
    measure::Entrant,
    process::{Disk, POLL, Process, START_TIMEOUT, Site, beside_this_program},
};

pub struct Usher {
    pub process: Process,
    admin_token: String,
}

pub struct Tenant {
    pub id: String,
    pub target: Target,
    pub api_key: String,
    pub sqs: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Created {
    tenant_id: String,
    api_key: String,
    sqs: Credentials,
}

impl Usher {
    pub async fn start(disk: Disk) -> Result<Self> {
        Self::launch(disk, hex::encode(rand::random::<[u8; 16]>()), []).await
    }

    pub async fn start_with<const N: usize>(settings: [(&str, &str); N]) -> Result<Self> {
        let settings = settings.map(|(name, value)| (name, value.to_owned()));
        Self::launch(Disk::AsItIs, hex::encode(rand::random::<[u8; 16]>()), settings).await
    }

    /// Kills it, and returns when it is ready again.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.restart().await?;
        self.wait_until_ready().await
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let (mut connection, began) = (self.target(String::new()).connect().await?, Instant::now());
        while let Err(error) = connection.call("GET", "/readyz", "").await {
            ensure!(began.elapsed() < START_TIMEOUT, error);
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Another server on this one's store.
    pub async fn twin(&self) -> Result<Self> {
        let settings = [
            ("USHER_REDIS_URL", format!("redis+unix://{}", self.store_socket()?.display())),
            ("USHER_SECRET", fs::read_to_string(self.process.site.path("data/secret"))?),
            (
                "USHER_SPILL_URL",
                format!("file://{}", self.process.site.path("data/spill").display()),
            ),
        ];
        Self::launch(Disk::AsItIs, self.admin_token.clone(), settings).await
    }

    async fn launch(
        disk: Disk,
        admin_token: String,
        settings: impl IntoIterator<Item = (&str, String)>,
    ) -> Result<Self> {
        let (site, mut command) = (Site::new()?, disk.command(beside_this_program("usher")?)?);
        command.args(["serve", "--data-dir", "data", "--listen", &site.address()]);
        command.env("USHER_ADMIN_TOKEN", &admin_token).envs(settings);
        let process = site.start(command).await?;
        let usher = Self { process, admin_token };
        usher.wait_until_ready().await.map(|()| usher)
    }

    pub fn target(&self, headers: String) -> Target {
        Target::plain(&self.process.site.address(), headers)
    }

    pub fn admin(&self) -> Target {
        self.target(format!("Authorization: Bearer {}\r\n", self.admin_token))
    }

    pub async fn tenant(&self, name: &str) -> Result<Tenant> {
        self.tenant_with(
            name,
            json!({"maxStoredBytes": 1_u64 << 40, "maxMemoryBytes": 1_u64 << 40}),
        )
        .await
    }

    pub async fn tenant_with(&self, name: &str, limits: Value) -> Result<Tenant> {
        let request = json!({"name": name, "limits": limits}).to_string();
        let Created { tenant_id, api_key, sqs } =
            self.admin().connect().await?.post("/admin/tenants", &request).await?;
        let target = self.target(format!("X-API-Key: {api_key}\r\n"));
        Ok(Tenant { id: tenant_id, target, api_key, sqs })
    }

    /// The connections are spread evenly over `queues`.
    pub fn entrant<'a>(&'a self, name: &str, load: Load, queues: &'a [Queue]) -> Entrant<'a> {
        let connect = async |number: usize| queues[number % queues.len()].connect().await;
        load.entrant(name, SYNCED, Some(&self.process), connect)
    }

    /// A connection to the embedded store.
    pub async fn store(&self) -> Result<Redis> {
        Redis::connect(&self.store_socket()?).await
    }

    /// In the data directory it is only a link, if its path there would be too long.
    fn store_socket(&self) -> Result<PathBuf> {
        Ok(self.process.site.path("data/store/redis.sock").canonicalize()?)
    }
}
