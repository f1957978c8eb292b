use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Port, eventually};

/// An outside store, durable unless its arguments say otherwise.
pub struct Redis {
    pub port: Port,
    process: Child,
    args: Vec<String>,
    dir: TempDir,
}

fn program(role: &str) -> Command {
    let names = [format!("valkey-{role}"), format!("redis-{role}")];
    let found = names.into_iter().find(|name| Command::new(name).arg("--version").output().is_ok());
    Command::new(found.expect("the tests need Redis or Valkey; scripts/test installs one"))
}

fn spawn(port: &Port, dir: &TempDir, args: &[String]) -> Child {
    program("server")
        .args(["--bind", "127.0.0.1", "--port", &port.number.to_string(), "--save", ""])
        .args(["--appendonly", "yes", "--appendfsync", "always"])
        .args(args)
        .current_dir(dir)
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

impl Redis {
    pub async fn start(args: &[&str]) -> Self {
        let (port, dir) = (Port::reserve(), TempDir::new().unwrap());
        let args: Vec<_> = args.iter().map(ToString::to_string).collect();
        let redis = Self { process: spawn(&port, &dir, &args), port, args, dir };
        redis.wait_until_listening().await;
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.port.address())
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    pub async fn start_again(&mut self) {
        self.process = spawn(&self.port, &self.dir, &self.args);
        self.wait_until_listening().await;
    }

    pub fn call(&self, command: &[&str]) -> String {
        let mut cli = program("cli");
        let output =
            cli.args(["-p", &self.port.number.to_string()]).args(command).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.call(&["KEYS", pattern]).lines().map(str::to_owned).collect()
    }

    /// How many times it has run a command, inside scripts or not.
    pub fn count_of(&self, command: &str) -> u64 {
        let stats = self.call(&["INFO", "commandstats"]);
        let calls = stats.split_once(&format!("cmdstat_{command}:calls=")).map(|(_, rest)| rest);
        calls.map_or(0, |calls| calls.split(',').next().unwrap().parse().unwrap())
    }

    async fn wait_until_listening(&self) {
        eventually!(std::net::TcpStream::connect(self.port.address()).is_ok());
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
