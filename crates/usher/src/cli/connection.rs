//! Finds the server and its credentials.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use usher_client::{Client, Url};

use crate::{
    data_dir::{ADMIN_TOKEN_FILE, URL_FILE, read_credential},
    settings::parse_path,
};

const DEFAULT_URL: &str = "http://127.0.0.1:9010";
/// Where the package's service keeps its data.
const SERVICE_DATA_DIR: &str = "/var/lib/usher";

#[derive(Args)]
pub struct Connection {
    /// The server [default: the one on this machine]
    #[arg(long, global = true, env = "USHER_URL")]
    url: Option<Url>,
    /// A tenant's key. Prefer the variable, since other users can see a command line
    #[arg(long, global = true, env = "USHER_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
}

/// The data directory of a server on this machine, if there is one that this user can read.
fn local_data_dir() -> Option<PathBuf> {
    let candidates = match env::var("USHER_DATA_DIR") {
        Ok(given) if !given.is_empty() => vec![given],
        _ => vec!["~/.usher".to_owned(), SERVICE_DATA_DIR.to_owned()],
    };
    candidates
        .iter()
        .filter_map(|dir| parse_path(dir).ok())
        .find(|dir| dir.join(URL_FILE).is_file())
}

fn url_in(data_dir: &Path) -> Option<Url> {
    fs::read_to_string(data_dir.join(URL_FILE)).ok()?.parse().ok()
}

impl Connection {
    pub fn as_tenant(&self) -> Result<Client> {
        let key =
            self.api_key.as_deref().filter(|key| !key.is_empty()).context(
                "set USHER_API_KEY to a tenant's key; `usher tenant create NAME` makes one",
            )?;
        Ok(Client::new(self.url()?.as_str(), key)?)
    }

    pub fn as_admin(&self) -> Result<Client> {
        let url = self.url()?;
        if let Some(token) = env::var("USHER_ADMIN_TOKEN").ok().filter(|token| !token.is_empty()) {
            return Ok(Client::new(url.as_str(), &token)?);
        }
        // The token goes only to the server that it belongs to; another port may be a tunnel.
        let address = |url: &Url| url.as_str().replacen("//localhost:", "//127.0.0.1:", 1);
        let data_dir = local_data_dir()
            .filter(|dir| url_in(dir).is_some_and(|own| address(&own) == address(&url)));
        let advice = "set USHER_ADMIN_TOKEN, or run this on the server's machine as a user who can read its data directory";
        let token =
            read_credential(&data_dir.context(advice)?.join(ADMIN_TOKEN_FILE)).context(advice)?;
        Ok(Client::new(url.as_str(), &token)?)
    }

    fn url(&self) -> Result<Url> {
        let url = self
            .url
            .clone()
            .or_else(|| url_in(&local_data_dir()?))
            .map_or_else(|| DEFAULT_URL.parse(), Ok)?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "USHER_URL must begin with http:// or https://"
        );
        Ok(url)
    }
}
