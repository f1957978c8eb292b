use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Port, Redis};

/// Stands before Redis or a server, and can lose a reply or forget its connections.
pub struct Proxy {
    port: Port,
    trap: Trap,
    forget: Arc<Mutex<CancellationToken>>,
    _accepting: AbortOnDropHandle<()>,
}

/// A marker, and whether the command that has it gets through.
type Trap = Arc<Mutex<Option<(String, bool)>>>;

impl Proxy {
    pub async fn to(redis: &Redis) -> Self {
        Self::to_address(redis.nodes[0].address()).await
    }

    pub async fn to_address(upstream: String) -> Self {
        let (port, trap) = (Port::reserve(), Trap::default());
        let listener = TcpListener::bind(port.address()).await.unwrap();
        let forget = Arc::<Mutex<CancellationToken>>::default();
        let shared = (trap.clone(), forget.clone());
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let forgotten = shared.1.lock().unwrap().clone();
                tokio::spawn(relay(client, upstream.clone(), shared.0.clone(), forgotten));
            }
        });
        Self { port, trap, forget, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Redis runs the next command that contains `marker`, but the link breaks before it replies.
    pub fn lose_reply_to(&self, marker: &str) {
        *self.trap.lock().unwrap() = Some((marker.to_owned(), true));
    }

    /// The link breaks before Redis has that command.
    #[allow(dead_code, reason = "only the history checker does this")]
    pub fn withhold(&self, marker: &str) {
        *self.trap.lock().unwrap() = Some((marker.to_owned(), false));
    }

    /// The connections that are open stay open, and pass nothing more. New ones work.
    pub fn forget_connections(&self) {
        std::mem::take(&mut *self.forget.lock().unwrap()).cancel();
    }

    pub fn has_lost_it(&self) -> bool {
        self.trap.lock().unwrap().is_none()
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: String,
    trap: Trap,
    forgotten: CancellationToken,
) -> std::io::Result<()> {
    let mut redis = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    redis.set_nodelay(true)?;
    let (mut up, mut down) = (vec![0; 65_536], vec![0; 65_536]);
    loop {
        tokio::select! {
            biased;
            () = forgotten.cancelled() => std::future::pending().await,
            read = client.read(&mut up) => {
                let bytes = &up[..read?];
                let seen = String::from_utf8_lossy(bytes);
                let sprung = trap.lock().unwrap().take_if(|(marker, _)| seen.contains(&**marker));
                if let Some((_, false)) = sprung {
                    return Ok(());
                }
                redis.write_all(bytes).await?;
                if sprung.is_some() {
                    return redis.read(&mut down).await.map(drop);
                } else if bytes.is_empty() {
                    return Ok(());
                }
            }
            read = redis.read(&mut down) => match read? {
                0 => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            },
        }
    }
}
