use rustix::process::Signal;

use super::{Node, Port, eventually, signal};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;
const ABOUT_A_NODE: [&str; 6] = ["ACL", "CLIENT", "CONFIG", "INFO", "KEYS", "SCRIPT"];

/// An outside store: one server, a primary under Sentinels, or a Cluster.
pub struct Redis {
    /// Those that begin as primaries come first.
    pub nodes: Vec<Node>,
    pub sentinels: Vec<Node>,
    url: String,
    shards: usize,
    _bus_ports: Vec<Port>,
}

impl Redis {
    /// The kind that `TEST_STORE` names.
    pub async fn chosen() -> Self {
        match std::env::var("TEST_STORE").as_deref() {
            // No node fails in these tests, however slow the machine is.
            Ok("cluster") => Self::cluster(1, 60_000).await,
            _ => Self::start(&[]).await,
        }
    }

    pub async fn start(args: &[&str]) -> Self {
        let mut node = Node::new();
        node.start(args).await;
        let url = format!("redis://{}", node.address());
        Self { nodes: vec![node], sentinels: Vec::new(), url, shards: 1, _bus_ports: Vec::new() }
    }

    pub async fn sentinel(replicas: usize) -> Self {
        let mut store = Self::start(&[]).await;
        let primary = store.nodes[0].address().replace(':', " ");
        for _ in 0..replicas {
            store.nodes.push(store.add_replica().await);
        }
        eventually!(store.nodes[0].replicas_online() == replicas);
        for _ in 0..3 {
            let mut sentinel = Node::new();
            let config = format!(
                "bind {}\nport {}\nprotected-mode no\nsentinel monitor usher {primary} 2\n\
                 sentinel down-after-milliseconds usher 2000\nsentinel failover-timeout usher 4000\n\
                 sentinel parallel-syncs usher 2\n",
                sentinel.port.host.ip, sentinel.port.number
            );
            std::fs::write(sentinel.dir.path().join("sentinel.conf"), config).unwrap();
            sentinel.start_bare(&["sentinel.conf", "--sentinel"]).await;
            store.sentinels.push(sentinel);
        }
        for sentinel in &store.sentinels {
            eventually!(sentinel.call(&["SENTINEL", "CKQUORUM", "usher"]).starts_with("OK 3"));
        }
        store.url =
            format!("redis-sentinel://{}?sentinelServiceName=usher", store.sentinels[0].address());
        store
    }

    /// Starts a replica of the first node.
    pub async fn add_replica(&self) -> Node {
        let mut replica = Node::new();
        let Port { host, number, .. } = &self.nodes[0].port;
        replica.start(&["--replicaof", &host.ip, &number.to_string()]).await;
        replica
    }

    /// Each node is given the whole layout, which is far quicker than having them meet.
    pub async fn cluster(replicas: usize, node_timeout_ms: u32) -> Self {
        let mut nodes: Vec<_> = (0..SHARDS * (1 + replicas)).map(|_| Node::new()).collect();
        let bus_ports: Vec<_> = nodes.iter().map(|_| Port::reserve()).collect();
        let addresses: Vec<_> = nodes.iter().map(Node::address).collect();
        for (me, node) in nodes.iter_mut().enumerate() {
            let line = |n: usize| {
                let (shard, myself) = (n % SHARDS, if n == me { "myself," } else { "" });
                let role = match n < SHARDS {
                    true => format!(
                        "master - 0 0 {} connected {}-{}",
                        n + 1,
                        n * SLOTS / SHARDS,
                        (n + 1) * SLOTS / SHARDS - 1
                    ),
                    false => format!("slave {:040x} 0 0 {} connected", shard + 1, shard + 1),
                };
                format!("{:040x} {}@{} {myself}{role}\n", n + 1, addresses[n], bus_ports[n].number)
            };
            let layout = (0..addresses.len()).map(line).collect::<String>()
                + "vars currentEpoch 3 lastVoteEpoch 0\n";
            std::fs::write(node.dir.path().join("nodes.conf"), layout).unwrap();
            let (bus, timeout) = (bus_ports[me].number.to_string(), node_timeout_ms.to_string());
            node.start(&[
                "--cluster-enabled",
                "yes",
                "--cluster-port",
                &bus,
                "--cluster-node-timeout",
                &timeout,
                // Each replica stays with its shard.
                "--cluster-migration-barrier",
                "99",
            ])
            .await;
        }
        let url = format!("redis-cluster://{}", addresses[0]);
        let store =
            Self { nodes, sentinels: Vec::new(), url, shards: SHARDS, _bus_ports: bus_ports };
        store.wait_until_whole().await;
        store
    }

    /// Until every primary has all its replicas, and a Cluster takes writes.
    pub async fn wait_until_whole(&self) {
        let replicas = self.nodes.len() / self.shards - 1;
        eventually!({
            let primaries = self.primaries();
            primaries.len() == self.shards
                && primaries.iter().all(|node| node.replicas_online() == replicas)
                && (self.shards == 1
                    || primaries
                        .iter()
                        .all(|node| node.call(&["CLUSTER", "INFO"]).contains("state:ok")))
        });
    }

    pub fn primaries(&self) -> Vec<&Node> {
        self.nodes.iter().filter(|node| self.nodes.len() == 1 || node.is_primary()).collect()
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn signal(&self, kind: Signal) {
        self.nodes.iter().for_each(|node| signal(node.pid(), kind));
    }

    pub fn kill(&mut self) {
        self.nodes.iter_mut().for_each(Node::kill);
    }

    pub async fn start_again(&mut self) {
        for node in &mut self.nodes {
            node.start_again().await;
        }
        self.wait_until_whole().await;
    }

    /// A command about a node goes to each that began as a primary.
    pub fn call(&self, command: &[&str]) -> String {
        let nodes = &self.nodes[..if ABOUT_A_NODE.contains(&command[0]) { self.shards } else { 1 }];
        nodes.iter().map(|node| node.call(command)).collect::<Vec<_>>().join("\n")
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let is_data = |key: &&str| !key.is_empty() && !key.ends_with(":barrier");
        self.call(&["KEYS", pattern]).lines().filter(is_data).map(str::to_owned).collect()
    }

    /// The sum of the numbers that follow `prefix` in a section of `INFO`.
    pub fn total(&self, section: &str, prefix: &str) -> u64 {
        let info = self.call(&["INFO", section]);
        let numbers = info.lines().filter_map(|line| line.strip_prefix(prefix)?.split(',').next());
        numbers.map(|number| number.trim().parse::<u64>().unwrap()).sum()
    }

    /// How many times it has run a command, inside scripts or not.
    pub fn count_of(&self, command: &str) -> u64 {
        self.total("commandstats", &format!("cmdstat_{command}:calls="))
    }
}
