//! One keep-alive connection. A general HTTP client would use more of the machine than the
//! server under test does.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// A server's address, and the header lines that every request to it carries.
#[derive(Clone)]
pub struct Target {
    pub address: String,
    pub headers: String,
}

pub struct Connection {
    stream: TcpStream,
    pub target: Target,
    buffer: Vec<u8>,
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

impl Target {
    pub async fn connect(&self) -> Result<Connection> {
        let stream = TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        Ok(Connection { stream, target: self.clone(), buffer: Vec::with_capacity(4096) })
    }
}

impl Connection {
    pub async fn request(&mut self, method: &str, path: &str, body: &str) -> Result<Response<'_>> {
        let Target { address, headers } = &self.target;
        self.buffer.clear();
        write!(self.buffer, "{method} {path} HTTP/1.1\r\nHost: {address}\r\n{headers}")?;
        write!(self.buffer, "Content-Length: {}\r\n\r\n{body}", body.len())?;
        self.stream.write_all(&self.buffer).await?;

        self.buffer.clear();
        let mut head = None;
        loop {
            ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server hung up");
            if head.is_none() {
                head = parse_head(&self.buffer)?;
            }
            if let Some((status, start, length)) = head
                && self.buffer.len() >= start + length
            {
                let (head, body) = self.buffer.split_at(start);
                return Ok(Response { status, head, body });
            }
        }
    }

    /// Fails unless the call succeeds.
    pub async fn post<'a, T: Deserialize<'a>>(&'a mut self, path: &str, body: &str) -> Result<T> {
        let Response { status, body, .. } = self.request("POST", path, body).await?;
        ensure!(status < 300, "{path}: {status} {}", String::from_utf8_lossy(body));
        Ok(serde_json::from_slice(body)?)
    }
}

/// The status, where the body starts, and its length.
fn parse_head(bytes: &[u8]) -> Result<Option<(u16, usize, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(bytes)? else { return Ok(None) };
    let header = response.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
    let length = header.map_or(Ok("0"), |header| str::from_utf8(header.value))?.parse()?;
    Ok(Some((response.code.context("no status")?, start, length)))
}
