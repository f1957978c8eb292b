use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Client, Host, Port, Queue, Redis, Value, eventually, json, text};

pub const ADMIN_TOKEN: &str = "admin-token-for-the-tests";
pub const SECRET: &str = "secret-for-the-tests-only";

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A process that has ended counts as gone even if nothing has collected it yet.
pub fn is_running(pid: u32) -> bool {
    let output = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
    !matches!(output.stdout.trim_ascii().first(), None | Some(b'Z'))
}

/// How to start a server. It gets a home directory of its own and no other `USHER_*` variables.
pub struct Launch {
    pub port: Port,
    home: TempDir,
    env: Vec<(String, String)>,
    args: Vec<String>,
}

impl Launch {
    pub fn embedded() -> Self {
        let (port, home) = (Port::reserve_on(Host::new()), TempDir::new().unwrap());
        let env = vec![("USHER_LISTEN".to_owned(), port.address())];
        Self { port, home, env, args: Vec::new() }
    }

    pub fn on(redis: &Redis) -> Self {
        Self::embedded()
            .env("USHER_REDIS_URL", &redis.url())
            .env("USHER_ADMIN_TOKEN", ADMIN_TOKEN)
            .env("USHER_SECRET", SECRET)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.set_env(name, value);
        self
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    pub fn config_file(self, contents: &str) -> Self {
        std::fs::write(self.home.path().join("usher.toml"), contents).unwrap();
        self.args(&["--config", "usher.toml"])
    }

    pub async fn start(self) -> Server {
        let mut server = self.spawn_server();
        server.wait_until_ready().await;
        server
    }

    /// What the server prints as it refuses to start.
    pub async fn refusal(self) -> String {
        let mut server = self.spawn_server();
        assert!(!server.exit_status().await.success());
        server.output()
    }

    /// `TEST_BINARY` names another build, to show that a test fails without its fix.
    fn command(&self) -> Command {
        let binary = std::env::var("TEST_BINARY");
        let mut command =
            self.port.host.command(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_usher")));
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home.path())
            .envs(self.env.iter().cloned())
            .current_dir(&self.home);
        command
    }

    /// Runs another of the binary's commands with these settings. Either way, gives what it printed.
    pub fn run(&self, args: &[&str]) -> Result<String, String> {
        let output = self.command().args(args).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(printed) } else { Err(printed) }
    }

    /// Starts the server without waiting for it.
    pub fn spawn_server(self) -> Server {
        Server { process: self.spawn(), launch: self }
    }

    fn spawn(&self) -> Child {
        let output = File::options().create(true).append(true).open(self.output_path()).unwrap();
        self.command()
            .arg("serve")
            .args(&self.args)
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap()
    }

    fn output_path(&self) -> PathBuf {
        self.home.path().join("output")
    }
}

pub struct Server {
    process: Child,
    pub launch: Launch,
}

impl Server {
    pub fn address(&self) -> String {
        self.launch.port.address()
    }

    pub fn home(&self) -> &Path {
        self.launch.home.path()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(self.launch.output_path()).unwrap()
    }

    pub fn anonymous(&self) -> Client {
        Client::new(&self.address())
    }

    pub fn admin(&self) -> Client {
        let kept = std::fs::read_to_string(self.home().join(".usher/admin-token"));
        let token = kept.as_deref().unwrap_or(ADMIN_TOKEN).trim();
        self.anonymous().with("authorization", &format!("Bearer {token}"))
    }

    /// The value of one series, such as `usher_store_up`.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.admin().get("/metrics").await.text;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("{series} is not in {text}")).parse().unwrap()
    }

    /// Waits until the probes and the log all give this cause. Returns what `/readyz` says.
    pub async fn wait_for_outage(&self, cause: &str) -> String {
        eventually!(self.metric(&format!("usher_store_outage{{cause=\"{cause}\"}}")).await == 1.0);
        assert_eq!(self.metric("usher_store_up").await, 0.0);
        assert_eq!(self.metric("usher_store_writable").await, 0.0);
        eventually!(self.output().contains(&format!("cause=\"{cause}\"")));
        self.anonymous().get("/readyz").await.expect_problem(503, "store_unavailable")
    }

    pub async fn tenant(&self, name: &str) -> Tenant {
        let created = self.admin().post("/admin/tenants", json!({"name": name})).await.expect(201);
        let client = self.anonymous().with("x-api-key", &text(&created["apiKey"]));
        Tenant { id: text(&created["tenantId"]), client, created }
    }

    /// The embedded store's process, if it is running.
    pub fn store_pid(&self) -> Option<u32> {
        let output = Command::new("ps").args(["-A", "-o", "pid=,ppid=,comm="]).output().unwrap();
        String::from_utf8_lossy(&output.stdout).lines().find_map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let is_store = fields[1] == self.pid().to_string() && fields[2].contains("-server");
            is_store.then(|| fields[0].parse().unwrap())
        })
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    pub async fn stop(&mut self) {
        signal(self.pid(), Signal::TERM);
        assert!(self.exit_status().await.success());
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        eventually!(self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    pub async fn start_again(&mut self) {
        self.process = self.launch.spawn();
        self.wait_until_ready().await;
    }

    /// What it prints as it refuses.
    pub async fn refusal_to_start_again(&mut self) -> String {
        let earlier = self.output().len();
        self.process = self.launch.spawn();
        assert!(!self.exit_status().await.success());
        self.output().split_off(earlier)
    }

    pub async fn wait_until_ready(&mut self) {
        eventually!({
            assert!(self.process.try_wait().unwrap().is_none(), "it exited: {}", self.output());
            let reply = self.anonymous().try_send("GET", "/readyz", Vec::new()).await;
            reply.is_ok_and(|reply| reply.status == 200)
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.output();
            let last: Vec<_> = output.lines().rev().take(15).collect();
            eprintln!("--- the server's last lines, newest first\n{}", last.join("\n"));
        }
    }
}

#[derive(Clone)]
pub struct Tenant {
    pub id: String,
    pub client: Client,
    pub created: Value,
}

impl Tenant {
    pub async fn queue(&self, name: &str, attributes: Value) -> Queue {
        let request = json!({"queueName": name, "attributes": attributes});
        self.client.post("/api/v1/queues", request).await.expect(201);
        Queue::named(&self.client, name)
    }

    pub fn admin_path(&self) -> String {
        format!("/admin/tenants/{}", self.id)
    }
}
