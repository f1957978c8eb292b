//! Who is at the other end, and how they reached the server. `X-Forwarded-*` headers count only
//! from a configured proxy, since anyone else can write them.

use std::net::IpAddr;

use actix_web::HttpRequest;

use crate::State;

pub struct Peer<'a> {
    request: &'a HttpRequest,
    state: &'a State,
}

impl<'a> Peer<'a> {
    pub fn of(request: &'a HttpRequest, state: &'a State) -> Self {
        Self { request, state }
    }

    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.request.headers().get(name)?.to_str().ok()
    }

    /// The nearest address that is not a trusted proxy's. Those further left are hearsay.
    pub fn address(&self) -> Option<IpAddr> {
        let mut address = self.socket_address()?;
        let headers = self.request.headers().get_all("x-forwarded-for").rev();
        for hop in headers.flat_map(|value| value.to_str().unwrap_or_default().rsplit(',')) {
            match parse_hop(hop.trim()) {
                Some(earlier) if self.is_trusted(address) => address = earlier.to_canonical(),
                _ => break,
            }
        }
        Some(address)
    }

    pub fn is_https(&self) -> bool {
        match self.forwarded("x-forwarded-proto") {
            Some(scheme) => scheme.eq_ignore_ascii_case("https"),
            None if self.request.app_config().secure() => true,
            None => {
                let public =
                    self.state.public_url.as_ref().and_then(|url| url.strip_prefix("https://"));
                public.is_some_and(|public| public.split('/').next() == Some(self.host()))
            }
        }
    }

    /// Unlike `is_https`, this believes nothing that the caller could have written.
    pub fn used_tls(&self) -> bool {
        if self.forwarded("x-forwarded-proto").is_none() {
            return self.request.app_config().secure();
        }
        // A proxy that appends to the header leaves the caller's own word in it.
        let headers = self.request.headers().get_all("x-forwarded-proto");
        let mut schemes = headers.flat_map(|value| value.to_str().unwrap_or_default().split(','));
        schemes.all(|scheme| scheme.trim().eq_ignore_ascii_case("https"))
    }

    /// The scheme and host in the caller's address bar.
    pub fn origin(&self) -> String {
        format!("{}://{}", if self.is_https() { "https" } else { "http" }, self.host())
    }

    /// The base of the server's URLs, for this caller.
    pub fn server_url(&self) -> String {
        self.state.public_url.clone().unwrap_or_else(|| self.origin())
    }

    fn host(&self) -> &'a str {
        self.forwarded("x-forwarded-host").or_else(|| self.header("host")).unwrap_or_default()
    }

    fn forwarded(&self, name: &str) -> Option<&'a str> {
        let value = self
            .header(name)
            .filter(|_| self.socket_address().is_some_and(|peer| self.is_trusted(peer)))?;
        value.split(',').next().map(str::trim)
    }

    fn socket_address(&self) -> Option<IpAddr> {
        self.request.peer_addr().map(|address| address.ip().to_canonical())
    }

    fn is_trusted(&self, address: IpAddr) -> bool {
        self.state.trusted_proxies.iter().any(|network| network.contains(&address))
    }
}

/// Some proxies add the port.
fn parse_hop(text: &str) -> Option<IpAddr> {
    text.parse().or_else(|_| text.parse::<std::net::SocketAddr>().map(|socket| socket.ip())).ok()
}
