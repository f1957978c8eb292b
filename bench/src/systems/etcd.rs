//! etcd's own lock service, over gRPC. Each contender keeps one lease for all its turns.

use std::process::Command;

use anyhow::{Context, Result};
use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use prost::Message;

use crate::{
    http::tcp,
    process::{Process, Site, free_port},
};

pub const NAME: &str = "etcd";
const LEASE_SECONDS: i64 = 3600;
/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;

pub struct Contender {
    requests: SendRequest<Bytes>,
    origin: String,
    lease: i64,
    key: Bytes,
}

#[derive(Message)]
struct LeaseGrant {
    #[prost(int64, tag = 1)]
    seconds: i64,
    #[prost(int64, tag = 2)]
    id: i64,
}

#[derive(Message)]
struct Lock {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(int64, tag = 2)]
    lease: i64,
}

#[derive(Message)]
struct Locked {
    #[prost(message, required, tag = 1)]
    header: Header,
    #[prost(bytes = "bytes", tag = 2)]
    key: Bytes,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = 3)]
    revision: u64,
}

#[derive(Message)]
struct Unlock {
    #[prost(bytes = "bytes", tag = 1)]
    key: Bytes,
}

pub async fn start() -> Result<Process> {
    let (site, mut command) = (Site::new()?, Command::new("etcd"));
    let clients = format!("http://{}", site.address());
    let peers = format!("http://127.0.0.1:{}", free_port()?);
    command
        .args(["--data-dir", "data", "--initial-cluster", &format!("default={peers}")])
        .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
        .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
    site.start(command).await
}

impl Contender {
    pub async fn connect(server: &Process) -> Result<Self> {
        let address = server.site.address();
        let (requests, connection) = h2::client::handshake(tcp(&address).await?).await?;
        tokio::spawn(connection);
        let (origin, lease) = (format!("http://{address}"), rand::random_range(1..i64::MAX));
        let mut contender = Self { requests, origin, lease, key: Bytes::new() };
        let grant = LeaseGrant { seconds: LEASE_SECONDS, id: lease };
        contender.call::<()>("etcdserverpb.Lease/LeaseGrant", grant).await?;
        Ok(contender)
    }

    /// Returns the store's revision, which rises from one holder to the next.
    pub async fn lock(&mut self) -> Result<u64> {
        let lock = Lock { name: "bench".into(), lease: self.lease };
        let Locked { header, key } = self.call("v3lockpb.Lock/Lock", lock).await?;
        self.key = key;
        Ok(header.revision)
    }

    pub async fn unlock(&mut self) -> Result<()> {
        self.call("v3lockpb.Lock/Unlock", Unlock { key: self.key.clone() }).await
    }

    async fn call<T: Message + Default>(
        &mut self,
        method: &str,
        message: impl Message,
    ) -> Result<T> {
        let head = http::Request::post(format!("{}/{method}", self.origin))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let mut body = vec![0];
        body.put_u32(message.encoded_len() as u32);
        message.encode(&mut body)?;
        let (response, mut upload) = self.requests.send_request(head.body(())?, false)?;
        upload.send_data(body.into(), true)?;

        let ((head, mut download), mut reply) = (response.await?.into_parts(), Vec::new());
        while let Some(chunk) = download.data().await.transpose()? {
            download.flow_control().release_capacity(chunk.len())?;
            reply.extend(chunk);
        }
        let reply = reply.get(PREFIX_BYTES..);
        Ok(T::decode(reply.with_context(|| format!("{method}: {:?}", head.headers))?)?)
    }
}
