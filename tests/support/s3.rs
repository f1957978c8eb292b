use std::{
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use super::{Client, Launch, Port, eventually};

const USER: &str = "usher-tests";
const PASSWORD: &str = "a-password-for-the-tests";

/// A real S3 server, with one bucket.
pub struct S3 {
    port: Port,
    dir: TempDir,
    process: Option<Child>,
}

impl S3 {
    pub async fn start() -> Self {
        let mut s3 = Self { port: Port::reserve(), dir: TempDir::new().unwrap(), process: None };
        std::fs::create_dir_all(s3.folder()).unwrap();
        s3.start_again().await;
        s3
    }

    pub async fn start_again(&mut self) {
        let mut minio = Command::new("minio");
        minio.args(["server", "data", "--quiet", "--address", &self.port.address()]);
        minio.envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        minio
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            .env("HOME", self.dir.path());
        let process =
            minio.current_dir(&self.dir).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        self.process =
            Some(process.expect("this test needs minio; `scripts/tool minio` installs it"));
        let client = Client::new(&self.port.address());
        eventually!({
            let reply = client.try_send("GET", "/minio/health/cluster", Vec::new()).await;
            reply.is_ok_and(|reply| reply.status == 200)
        });
    }

    pub fn as_spill_of(&self, launch: Launch) -> Launch {
        launch
            .env("USHER_SPILL_URL", "s3://backlogs")
            .env("AWS_ENDPOINT_URL", &format!("http://{}", self.port.address()))
            .env("AWS_ALLOW_HTTP", "true")
            .env("AWS_ACCESS_KEY_ID", USER)
            .env("AWS_SECRET_ACCESS_KEY", PASSWORD)
            .env("AWS_EC2_METADATA_DISABLED", "true")
    }

    /// Where the server keeps the bucket, with a folder for each object.
    pub fn folder(&self) -> PathBuf {
        self.dir.path().join("data/backlogs")
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            process.wait().unwrap();
        }
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.kill();
    }
}
