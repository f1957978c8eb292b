//! Where a visitor may be sent once they are admitted.

use std::fmt;

use url::{Position, Url};

use super::{Origin, RoomSettings};
use crate::{Error, Result, limits::REDIRECT_URL_BYTES};

/// Stands for the origin that the visitor is already on, while a path is parsed.
const HERE: &str = "http://here.invalid";

#[derive(Debug)]
pub struct Destination {
    url: Url,
    is_relative: bool,
}

impl RoomSettings {
    /// A bare path is on the first allowed origin or, with none, on the one that shows the room.
    pub fn destination(&self, url: &str) -> Result<Destination> {
        let refuse = Error::invalid;
        if url.len() > REDIRECT_URL_BYTES {
            return Err(refuse("is too long"));
        }
        // Browsers read a backslash before the query as a slash, and skip control characters.
        let before_query = url.split(['?', '#']).next().unwrap_or_default();
        if before_query.contains('\\') || url.contains(char::is_control) || url.starts_with("//") {
            return Err(refuse("must be a plain URL or path"));
        }
        let (is_path, home) =
            (url.starts_with('/'), self.allowed_origins.first().map(Origin::as_str));
        let absolute =
            if is_path { format!("{}{url}", home.unwrap_or(HERE)) } else { url.to_owned() };
        let url = Url::parse(&absolute)
            .map_err(|_| refuse("is not a URL within the room's allowedOrigins"))?;
        let is_allowed = is_path
            || Origin::of(&url).is_some_and(|origin| self.allowed_origins.contains(&origin));
        let destination = Destination { url, is_relative: is_path && home.is_none() };
        is_allowed
            .then_some(destination)
            .ok_or_else(|| refuse("is not within the room's allowedOrigins"))
    }
}

impl Destination {
    /// Leaves the rest of the query as it was written.
    pub fn set_parameter(&mut self, name: &str, value: &str) {
        let pairs = self.url.query().unwrap_or_default().split('&');
        let others =
            Vec::from_iter(pairs.filter(|pair| pair.split('=').next() != Some(name))).join("&");
        self.url.set_query(Some(&others));
        self.url.query_pairs_mut().append_pair(name, value);
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_relative {
            formatter.write_str(&path_reference(&self.url[Position::BeforePath..]))
        } else {
            self.url.fmt(formatter)
        }
    }
}

/// Writes a path so that no browser takes its beginning for a host.
pub fn path_reference(path: &str) -> String {
    format!("{}{path}", if path.starts_with("//") { "/." } else { "" })
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn destinations_stay_within_the_allowed_origins() {
        let origin = "HTTPS://Shop.Example:443/".to_owned().try_into().unwrap();
        let settings = RoomSettings { allowed_origins: vec![origin], ..RoomSettings::default() };
        let go = |url: &str| settings.destination(url).map(|to| to.to_string()).ok();
        for same in ["https://shop.example/a/b?c=d%26e&f=\\#g", "https://shop.example//x"] {
            assert_eq!(go(same).as_deref(), Some(same));
        }
        assert_eq!(go("/cart?x=1").as_deref(), Some("https://shop.example/cart?x=1"));
        for foreign in [
            "https://evil.example/",
            "http://shop.example/",
            "https://shop.example:8443/",
            "https://shop.example.evil.example/",
            "https://shop.example@evil.example/",
            "https://user@shop.example/",
            "https://shop.example\\@evil.example/",
            "//evil.example",
            "/\\evil.example",
            "/\t/evil.example",
            "javascript:alert(1)",
            "blob:https://shop.example/x",
            "shop.example",
        ] {
            assert_eq!(go(foreign), None, "{foreign}");
        }
    }

    #[test]
    fn with_no_allowed_origins_no_text_leads_off_the_present_one() {
        let (settings, page) =
            (RoomSettings::default(), Url::parse("https://shop.example/room").unwrap());
        assert_eq!(settings.destination("/a?b=c#d").unwrap().to_string(), "/a?b=c#d");
        let pieces =
            ["/", "/", "/", ".", "..", "%2e", "\\", "\t", " ", "@", "?", "#", "evil.example", HERE];
        let (mut random, mut accepted) = (StdRng::seed_from_u64(1), 0);
        for length in (1..7).cycle().take(20_000) {
            let text = String::from_iter((0..length).map(|_| *pieces.choose(&mut random).unwrap()));
            if let Ok(destination) = settings.destination(&text) {
                assert_eq!(
                    page.join(&destination.to_string()).unwrap().origin(),
                    page.origin(),
                    "{text}"
                );
                accepted += 1;
            }
        }
        assert!(accepted > 1000);
    }
}
