//! One keep-alive connection. A general HTTP client would use more of the machine than the
//! server under test does.

use std::{io::Write, sync::Arc};

use anyhow::{Context, Result, ensure};
use httparse::Status;
use rustls::{ClientConfig, pki_types::ServerName};
use rustls_platform_verifier::ConfigVerifierExt;
use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use url::Url;

/// Where a server is, and the header lines that every request to it carries.
#[derive(Clone)]
pub struct Target {
    pub address: String,
    pub headers: String,
    path_prefix: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    pub target: Target,
    buffer: Vec<u8>,
    is_closing: bool,
}

struct Head {
    status: u16,
    body_at: usize,
    /// `None` if the body comes in chunks.
    length: Option<usize>,
    /// As after an early refusal, or a proxy's last request on a connection.
    is_closing: bool,
}

pub struct Response<'a> {
    pub status: u16,
    head: &'a [u8],
    pub body: &'a [u8],
}

impl Response<'_> {
    /// The name and value of the first cookie that it sets.
    pub fn cookie(&self) -> Option<String> {
        let (_, rest) = str::from_utf8(self.head).ok()?.split_once("set-cookie: ")?;
        rest.split(';').next().map(str::to_owned)
    }
}

pub async fn tcp(address: &str) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await;
    let stream = stream.with_context(|| format!("cannot connect to {address}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl Target {
    pub fn plain(address: &str, headers: String) -> Self {
        Self { address: address.into(), headers, path_prefix: String::new(), tls: None }
    }

    pub fn at(url: &str, headers: String) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.context("the server's address must be a URL that begins with http:// or https://")?;
        let (host, port) = url.host_str().zip(url.port_or_known_default()).context("no host")?;
        let mut target = Self::plain(&format!("{host}:{port}"), headers);
        target.path_prefix = url.path().trim_end_matches('/').into();
        if url.scheme() == "https" {
            let config = Arc::new(ClientConfig::with_platform_verifier()?);
            target.tls =
                Some((config.into(), host.trim_matches(['[', ']']).to_owned().try_into()?));
        }
        Ok(target)
    }

    pub async fn connect(&self) -> Result<Connection> {
        let stream = tcp(&self.address).await?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some((tls, name)) => Box::new(tls.connect(name.clone(), stream).await.context("TLS failed; does the server use https, with a certificate from a trusted authority?")?),
            None => Box::new(stream),
        };
        Ok(Connection {
            stream,
            target: self.clone(),
            buffer: Vec::with_capacity(4096),
            is_closing: false,
        })
    }
}

impl Connection {
    pub async fn request(&mut self, method: &str, path: &str, body: &str) -> Result<Response<'_>> {
        if self.is_closing {
            *self = Box::pin(self.target.connect()).await?;
        }
        let Target { address, headers, path_prefix, .. } = &self.target;
        self.buffer.clear();
        write!(self.buffer, "{method} {path_prefix}{path} HTTP/1.1\r\nHost: {address}\r\n")?;
        write!(self.buffer, "{headers}Content-Length: {}\r\n\r\n{body}", body.len())?;
        self.stream.write_all(&self.buffer).await?;
        self.stream.flush().await?;

        self.buffer.clear();
        let Head { status, body_at, length, is_closing } = loop {
            self.read_to(self.buffer.len() + 1).await?;
            if let Some(head) = parse_head(&self.buffer)? {
                break head;
            }
        };
        match length {
            Some(length) => self.read_to(body_at + length).await?,
            None => self.read_chunks(body_at).await?,
        }
        self.is_closing = is_closing;
        let (head, body) = self.buffer.split_at(body_at);
        Ok(Response { status, head, body })
    }

    async fn read_to(&mut self, length: usize) -> Result<()> {
        while self.buffer.len() < length {
            ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server hung up");
        }
        Ok(())
    }

    /// Leaves the body in the buffer from `end` on, without the lines that frame its chunks.
    async fn read_chunks(&mut self, mut end: usize) -> Result<()> {
        loop {
            let parsed = httparse::parse_chunk_size(&self.buffer[end..]).ok();
            let Status::Complete((line, size)) = parsed.context("a chunk has no size")? else {
                self.read_to(self.buffer.len() + 1).await?;
                continue;
            };
            self.buffer.drain(end..end + line);
            end += size as usize;
            self.read_to(end + 2).await?;
            self.buffer.drain(end..end + 2);
            if size == 0 {
                return Ok(());
            }
        }
    }

    /// Fails unless the call succeeds.
    pub async fn call(&mut self, method: &str, path: &str, body: &str) -> Result<&[u8]> {
        let Response { status, body, .. } = self.request(method, path, body).await?;
        ensure!(status < 300, "{method} {path}: {status} {}", String::from_utf8_lossy(body));
        Ok(body)
    }

    pub async fn post<'a, T: Deserialize<'a>>(&'a mut self, path: &str, body: &str) -> Result<T> {
        Ok(serde_json::from_slice(self.call("POST", path, body).await?)?)
    }
}

fn parse_head(bytes: &[u8]) -> Result<Option<Head>> {
    let mut headers = [httparse::EMPTY_HEADER; 48];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(body_at) =
        response.parse(bytes).context("the reply is not HTTP; does the server use https?")?
    else {
        return Ok(None);
    };
    let header = |name| response.headers.iter().find(|h| h.name.eq_ignore_ascii_case(name));
    let length = header("content-length").map_or(Ok("0"), |h| str::from_utf8(h.value))?.parse()?;
    let length = header("transfer-encoding").is_none().then_some(length);
    let is_closing = header("connection").is_some_and(|h| h.value.eq_ignore_ascii_case(b"close"));
    Ok(Some(Head { status: response.code.context("no status")?, body_at, length, is_closing }))
}
