use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::{Error, Result};

const ORIGIN_BYTES: usize = 300;

/// A scheme, a host and a port.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(examples("https://shop.example"))]
pub struct Origin(String);

impl Origin {
    /// `None` unless the URL is HTTP or HTTPS, with no user name or password.
    pub fn of(url: &Url) -> Option<Self> {
        let is_plain = url.username().is_empty() && url.password().is_none();
        (is_plain && matches!(url.scheme(), "http" | "https"))
            .then(|| Self(url.origin().ascii_serialization()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Origin {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let is_bare =
            |url: &Url| url.path() == "/" && url.query().is_none() && url.fragment().is_none();
        let url = Url::parse(&text)
            .ok()
            .filter(|url| is_bare(url) && text.len() <= ORIGIN_BYTES && !text.contains('*'));
        url.as_ref().and_then(Self::of).ok_or_else(|| {
            Error::invalid(
                "must be an origin such as https://shop.example, with no path or wildcard",
            )
        })
    }
}
