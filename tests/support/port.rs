use std::{fs::File, net::TcpStream};

use super::Host;

/// A port that no other test takes, even while its server restarts.
pub struct Port {
    pub number: u16,
    pub host: Host,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Self {
        Self::reserve_on(Host::loopback())
    }

    pub fn reserve_on(host: Host) -> Self {
        let locks = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("ports");
        std::fs::create_dir_all(&locks).unwrap();
        loop {
            // Below the range from which systems pick ports for outgoing connections.
            let number = rand::random_range(12_000..20_000);
            let lock = File::create(locks.join(number.to_string())).unwrap();
            // A trial listener could live on in a child that another test is just starting.
            if lock.try_lock().is_ok() && TcpStream::connect(("127.0.0.1", number)).is_err() {
                return Self { number, host, _lock: lock };
            }
        }
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host.ip, self.number)
    }
}
