use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Host, Port, eventually};

/// `TEST_STORE` is `redis`, `valkey` or `cluster`. With none, whichever server is installed.
fn program(role: &str) -> String {
    let families = match std::env::var("TEST_STORE").as_deref() {
        Ok("redis") => vec!["redis"],
        Ok("valkey") => vec!["valkey"],
        Ok("cluster") | Err(_) => vec!["valkey", "redis"],
        Ok(other) => panic!("TEST_STORE cannot be {other}"),
    };
    let is_installed = |name: &String| {
        std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|dir| dir.join(name).exists())
    };
    let found = families.into_iter().map(|family| format!("{family}-{role}")).find(is_installed);
    found.expect("the tests need Redis or Valkey; scripts/test installs one")
}

/// One process of a store.
pub struct Node {
    pub port: Port,
    pub dir: TempDir,
    process: Option<Child>,
    args: Vec<String>,
}

impl Node {
    pub fn new() -> Self {
        Self {
            port: Port::reserve_on(Host::new()),
            dir: TempDir::new().unwrap(),
            process: None,
            args: Vec::new(),
        }
    }

    /// Durable, unless the arguments say otherwise.
    pub async fn start(&mut self, args: &[&str]) {
        let (ip, port) = (self.port.host.ip.clone(), self.port.number.to_string());
        let place = ["--bind", &ip, "--port", &port, "--protected-mode", "no"];
        let files = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"];
        self.start_bare(&[&place[..], &files, &["--repl-diskless-sync-delay", "0"], args].concat())
            .await;
    }

    pub async fn start_bare(&mut self, args: &[&str]) {
        self.args = args.iter().map(ToString::to_string).collect();
        self.start_again().await;
    }

    pub async fn start_again(&mut self) {
        // With this signal ignored, a limit on file size shows as a failed write, like a full disk.
        let mut command = self.port.host.command("sh");
        command
            .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh", &program("server")])
            .args(&self.args);
        self.process = Some(command.current_dir(&self.dir).stdout(Stdio::null()).spawn().unwrap());
        eventually!(std::net::TcpStream::connect(self.address()).is_ok());
    }

    pub fn address(&self) -> String {
        self.port.address()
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

    /// Follows a Cluster's redirects.
    pub fn call(&self, command: &[&str]) -> String {
        let mut cli = Command::new(program("cli"));
        let output = cli
            .args(["-c", "-h", &self.port.host.ip, "-p", &self.port.number.to_string()])
            .args(command)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn is_primary(&self) -> bool {
        self.call(&["ROLE"]).starts_with("master")
    }

    #[allow(dead_code, reason = "only the history checker asks")]
    pub fn is_replica_of(&self, primary: &Self) -> bool {
        let Port { host, number, .. } = &primary.port;
        self.call(&["ROLE"]).starts_with(&format!("slave\n{}\n{number}\n", host.ip))
    }

    pub fn replicas_online(&self) -> usize {
        self.call(&["INFO", "replication"]).matches("state=online").count()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
