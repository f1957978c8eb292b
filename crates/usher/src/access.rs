//! What it takes to reach the store, whichever kind it is.

use anyhow::{Context, Result, anyhow};
use tokio_util::sync::CancellationToken;
use usher_domain::limits::MIB;
use usher_storage::{
    Endpoint, OpenError,
    embedded::{EmbeddedStore, START_AFRESH},
};

use crate::{
    data_dir::{ADMIN_TOKEN_FILE, DataDir, SECRET_FILE, STORE_DIR, read_credential},
    settings::StoreSettings,
};

pub struct Access<'a> {
    settings: &'a StoreSettings,
    pub endpoint: Endpoint,
    pub embedded: Option<Embedded>,
}

pub struct Embedded {
    pub store: EmbeddedStore,
    pub data_dir: DataDir,
    has_held_data: bool,
}

impl<'a> Access<'a> {
    /// Locks the data directory, if the store is embedded, and starts nothing.
    pub async fn open(settings: &'a StoreSettings) -> Result<Self> {
        let (endpoint, embedded) = match settings {
            StoreSettings::Outside { endpoint, .. } => (Endpoint::clone(endpoint), None),
            StoreSettings::Embedded { data_dir, memory_mb, .. } => {
                let (data_dir, memory) =
                    (DataDir::lock(data_dir)?, u64::from(*memory_mb) * MIB as u64);
                let has_held_data = data_dir.has_held_data()?;
                let store = EmbeddedStore::lock(&data_dir.path(STORE_DIR), memory).await?;
                (store.endpoint(), Some(Embedded { store, data_dir, has_held_data }))
            }
        };
        Ok(Self { settings, endpoint, embedded })
    }

    pub fn data_dir(&self) -> Option<&DataDir> {
        self.embedded.as_ref().map(|embedded| &embedded.data_dir)
    }

    /// Nothing here can tell that of an outside store.
    pub fn has_held_data(&self) -> bool {
        self.embedded.as_ref().is_some_and(|embedded| embedded.has_held_data)
    }

    /// One is generated only for a store that is new.
    pub fn secret(&self) -> Result<String> {
        let Some(secret) = self.settings.secret() else {
            let data_dir = self.data_dir().context("USHER_SECRET must be set")?;
            if !self.has_held_data() {
                return data_dir.credential(SECRET_FILE);
            }
            return read_credential(&data_dir.path(SECRET_FILE)).map_err(|error| {
                anyhow!(
                    "cannot read the store's secret: {error:#}. Put that file back from a backup, or \
                     give its contents as USHER_SECRET. If it is lost, `usher replace-secret` makes a \
                     new one: API keys and messages that are not encrypted are kept, but SQS clients need new keys"
                )
            });
        };
        Ok(secret.to_owned())
    }

    /// With the file that holds it, unless the settings do.
    pub fn admin_token(&self) -> Result<(String, Option<String>)> {
        let Some(token) = self.settings.admin_token() else {
            let data_dir = self.data_dir().context("USHER_ADMIN_TOKEN must be set")?;
            let token = data_dir.credential(ADMIN_TOKEN_FILE).map_err(|error| {
                anyhow!("cannot read the admin token: {error:#}. Remove that file, and a new one is made")
            })?;
            return Ok((token, Some(data_dir.path(ADMIN_TOKEN_FILE).display().to_string())));
        };
        Ok((token.to_owned(), None))
    }

    /// Runs the embedded store, if that is the kind, from before `work` begins until after it ends.
    /// `stop` gives up on a store that is still loading.
    pub async fn while_running(
        &self,
        stop: &CancellationToken,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let Some(Embedded { store, has_held_data, .. }) = &self.embedded else {
            return work.await.map_err(|error| self.with_advice(error));
        };
        let Some(running) =
            stop.run_until_cancelled(store.start(!has_held_data)).await.transpose()?
        else {
            return Ok(());
        };
        let is_done = CancellationToken::new();
        let working = async {
            let outcome = work.await;
            is_done.cancel();
            Ok(outcome)
        };
        let (outcome, ()) = tokio::try_join!(working, store.supervise(running, &is_done))?;
        outcome.map_err(|error| self.with_advice(error))
    }

    fn with_advice(&self, error: anyhow::Error) -> anyhow::Error {
        match (error.downcast_ref(), self.data_dir()) {
            (Some(OpenError::Emptied), Some(data_dir)) => {
                anyhow!("{}: {error}. {START_AFRESH}", data_dir.path(STORE_DIR).display())
            }
            (Some(OpenError::Emptied), None) => anyhow!(
                "{error}. Restore it from a backup, or start the server again to go on with what is left"
            ),
            (Some(OpenError::OtherSecret), Some(data_dir)) if self.settings.secret().is_none() => {
                anyhow!(
                    "{} is not the secret that this store was set up with. Put the right one there, or give \
                 it as USHER_SECRET. If `usher replace-secret` was interrupted, run it again. If the secret is \
                 lost, that command makes a new one, but cannot save encrypted messages",
                    data_dir.path(SECRET_FILE).display()
                )
            }
            _ => error,
        }
    }
}
