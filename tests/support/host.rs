//! Where a process runs: on loopback or, in a private network, in a network namespace of its own.

use std::{
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

const IS_PRIVATE: &str = "TEST_NETWORK_IS_PRIVATE";
const SUBNET: &str = "192.0.2";
/// Frames for this address reach nobody, and nothing tells the sender so.
const NOWHERE: &str = "02:00:00:00:00:00";

pub struct Host {
    pub ip: String,
    /// Keeps the namespace alive, and ends when this process does.
    holder: Option<Child>,
}

fn run(mut ip: Command, words: &str) {
    let output = ip.args(words.split(' ')).output().expect("partitions need iproute2");
    assert!(output.status.success(), "ip {words}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Runs the calling test again, with mounts of its own and a network that has no way out. Returns
/// whether this is that run.
pub fn enter_sandbox() -> bool {
    if std::env::var_os(IS_PRIVATE).is_some() {
        let address = format!("address add {SUBNET}.254/24 dev lan");
        for words in ["link set lo up", "link add lan type bridge", &address, "link set lan up"] {
            run(Command::new("ip"), words);
        }
        return true;
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "--mount"]).arg(std::env::current_exe().unwrap());
    again.args(["--exact", "--nocapture", "--quiet", std::thread::current().name().unwrap()]);
    let output = again.env(IS_PRIVATE, "1").stderr(Stdio::inherit()).output();
    let output = output.expect("partitions need Linux's `unshare`");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
    printed.lines().filter(|line| line.contains("anomalies")).for_each(|line| println!("\n{line}"));
    false
}

impl Host {
    pub fn loopback() -> Self {
        Self { ip: "127.0.0.1".to_owned(), holder: None }
    }

    /// Loopback, except in a private network.
    pub fn new() -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(1);
        if std::env::var_os(IS_PRIVATE).is_none() {
            return Self::loopback();
        }
        let holder = Command::new("unshare").args(["--net", "cat"]).stdin(Stdio::piped()).spawn();
        let (holder, number) = (holder.unwrap(), COUNT.fetch_add(1, Relaxed));
        let namespace_of = |pid| std::fs::read_link(format!("/proc/{pid}/ns/net")).unwrap();
        let pid = holder.id();
        while namespace_of(pid) == namespace_of(std::process::id()) {
            std::thread::yield_now();
        }
        let cable =
            format!("link add v{number} up master lan type veth peer name eth0 netns {pid}");
        run(Command::new("ip"), &cable);
        let host = Self { ip: format!("{SUBNET}.{number}"), holder: Some(holder) };
        let address = format!("address add {}/24 dev eth0", host.ip);
        for words in ["link set lo up", &address, "link set eth0 up"] {
            run(host.command("ip"), words);
        }
        host
    }

    pub fn command(&self, program: &str) -> Command {
        let Some(holder) = &self.holder else { return Command::new(program) };
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &holder.id().to_string(), program]);
        command
    }
}

/// Drops every packet between two sets of hosts until it is dropped. The tests still reach them all.
pub struct Cut<'a>(Vec<(&'a Host, &'a Host)>);

impl<'a> Cut<'a> {
    pub fn between(these: &[&'a Host], those: &[&'a Host]) -> Self {
        let pairs = these.iter().flat_map(|a| those.iter().flat_map(move |b| [(*a, *b), (*b, *a)]));
        let cut = Self(pairs.collect());
        for (from, to) in &cut.0 {
            assert!(from.holder.is_some(), "a cut needs a private network");
            let entry =
                format!("neighbour replace {} lladdr {NOWHERE} dev eth0 nud permanent", to.ip);
            run(from.command("ip"), &entry);
        }
        cut
    }
}

impl Drop for Cut<'_> {
    fn drop(&mut self) {
        for (from, to) in &self.0 {
            run(from.command("ip"), &format!("neighbour delete {} dev eth0", to.ip));
        }
    }
}
