//! What it takes to reach the store, whichever kind it is.

use anyhow::Result;
use usher_domain::limits::MIB;
use usher_storage::{EmbeddedServer, Endpoint};

use crate::{
    data_dir::{ADMIN_TOKEN_FILE, DataDir, SECRET_FILE, STORE_DIR},
    settings::StoreSettings,
};

pub struct Access {
    pub endpoint: Endpoint,
    pub secret: String,
    pub admin_token: String,
    /// Set when the token is in a file rather than in the settings.
    pub admin_token_file: Option<String>,
    embedded: Option<(EmbeddedServer, DataDir)>,
}

impl Access {
    /// Starts the embedded store, if that is the kind.
    pub async fn open(settings: &StoreSettings) -> Result<Self> {
        match settings {
            StoreSettings::Outside { endpoint, admin_token, secret } => Ok(Self {
                endpoint: Endpoint::clone(endpoint),
                secret: secret.clone(),
                admin_token: admin_token.clone(),
                admin_token_file: None,
                embedded: None,
            }),
            StoreSettings::Embedded { data_dir, memory_mb, admin_token, secret } => {
                let data_dir = DataDir::lock(data_dir)?;
                let given_or_kept = |given: &Option<String>, file| {
                    given.clone().map_or_else(|| data_dir.credential(file), Ok)
                };
                let token_file = data_dir.path(ADMIN_TOKEN_FILE).display().to_string();
                let admin_token_file = admin_token.is_none().then_some(token_file);
                let (admin_token, secret) = (
                    given_or_kept(admin_token, ADMIN_TOKEN_FILE)?,
                    given_or_kept(secret, SECRET_FILE)?,
                );
                let server = EmbeddedServer::start(
                    &data_dir.path(STORE_DIR),
                    u64::from(*memory_mb) * MIB as u64,
                )
                .await?;
                let endpoint = server.endpoint().clone();
                Ok(Self {
                    endpoint,
                    secret,
                    admin_token,
                    admin_token_file,
                    embedded: Some((server, data_dir)),
                })
            }
        }
    }

    pub fn data_dir(&self) -> Option<&DataDir> {
        self.embedded.as_ref().map(|(_, data_dir)| data_dir)
    }

    pub async fn close(self) {
        if let Some((server, _still_locked)) = self.embedded {
            server.stop().await;
        }
    }
}
