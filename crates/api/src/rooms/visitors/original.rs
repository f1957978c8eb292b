//! The request to the site that a proxy is asking about. Any peer may describe it, since the answer gives
//! nothing to whoever asks.

use actix_web::HttpRequest;

use super::wants_json;
use crate::http::Peer;

/// A preflight has none of these. With one, a site might take the request for something more.
const NEVER_IN_A_PREFLIGHT: [&str; 6] = [
    "cookie",
    "authorization",
    "content-type",
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

pub struct Original<'a> {
    pub request: &'a HttpRequest,
    pub peer: Peer<'a>,
}

impl Original<'_> {
    /// Traefik and Caddy do, and both send this header. nginx would turn a redirect into a 500.
    pub fn relays_redirects(&self) -> bool {
        self.has("x-forwarded-method")
    }

    /// A redirect would lose the body of any other.
    pub fn is_read(&self) -> bool {
        matches!(self.method(), "GET" | "HEAD")
    }

    pub fn path(&self) -> Option<&str> {
        let path =
            self.peer.header("x-forwarded-uri").or_else(|| self.peer.header("x-original-uri"));
        path.filter(|path| path.starts_with('/'))
    }

    /// Whether a person is waiting to see the reply as a page.
    pub fn is_navigation(&self) -> bool {
        let accept = self.peer.header("accept").unwrap_or_default();
        if let Some(mode) = self.peer.header("sec-fetch-mode") {
            // That is what a navigation becomes when a service worker passes it on with changes.
            let is_passed_on = mode == "same-origin" && accept.starts_with("text/html");
            return (mode == "navigate" || is_passed_on) && !self.has("sec-purpose");
        }
        // Browsers send that header only over HTTPS or to localhost. They always ask for a page by its
        // type, and a page's own requests name the page.
        let asks_for_page = accept.contains("text/html");
        let is_from_a_script = self.has("x-requested-with") || self.has("referer");
        !wants_json(self.request) && (asks_for_page || (self.is_read() && !is_from_a_script))
    }

    pub fn is_preflight(&self) -> bool {
        // A proxy sets one of these, and may pass on the caller's own in the other.
        let mut methods = ["x-forwarded-method", "x-original-method"]
            .into_iter()
            .filter_map(|name| self.peer.header(name));
        self.method() == "OPTIONS"
            && methods.all(|method| method == "OPTIONS")
            && self.peer.header("x-original-body").is_none_or(|length| matches!(length, "" | "0"))
            && !self.path().is_some_and(|path| path.contains("_method="))
            && self.has("origin")
            && self.has("access-control-request-method")
            && !NEVER_IN_A_PREFLIGHT.iter().any(|name| self.has(name))
    }

    fn method(&self) -> &str {
        self.peer
            .header("x-forwarded-method")
            .or_else(|| self.peer.header("x-original-method"))
            .unwrap_or("GET")
    }

    fn has(&self, header: &str) -> bool {
        self.request.headers().contains_key(header)
    }
}
