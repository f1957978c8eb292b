//! The server under test, with its default settings. Its tenants may fill the whole store.

use std::{fs, path::PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::{SYNCED, redis::Redis, rest::Queue, sqs::Credentials};
use crate::{
    http::Target,
    life_cycle::Load,
    measure::Entrant,
    process::{Disk, Process, Site, beside_this_program},
};

pub struct Usher {
    pub process: Process,
    admin_token: String,
}

pub struct Tenant {
    pub id: String,
    pub target: Target,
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

    /// Another server on this one's store.
    pub async fn twin(&self) -> Result<Self> {
        let settings = [
            ("USHER_REDIS_URL", format!("redis+unix://{}", self.store_socket()?.display())),
            ("USHER_SECRET", fs::read_to_string(self.process.site.path("data/secret"))?),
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
        let process =
            site.start(command.env("USHER_ADMIN_TOKEN", &admin_token).envs(settings)).await?;
        let usher = Self { process, admin_token };
        usher.target(String::new()).connect().await?.call("GET", "/readyz", "").await?;
        Ok(usher)
    }

    pub fn target(&self, headers: String) -> Target {
        Target::plain(&self.process.site.address(), headers)
    }

    pub fn admin(&self) -> Target {
        self.target(format!("Authorization: Bearer {}\r\n", self.admin_token))
    }

    pub async fn tenant(&self, name: &str) -> Result<Tenant> {
        let request = json!({"name": name, "limits": {"maxStoredBytes": 1_u64 << 40}}).to_string();
        let Created { tenant_id, api_key, sqs } =
            self.admin().connect().await?.post("/admin/tenants", &request).await?;
        Ok(Tenant { id: tenant_id, target: self.target(format!("X-API-Key: {api_key}\r\n")), sqs })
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
