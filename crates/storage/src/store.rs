//! The handle through which the rest of the server reaches Redis.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use usher_domain::{Result, tenants::TenantId};

use crate::{
    Durability, Endpoint, Secret,
    connection::{Connection, unanswered},
    due::Alarms,
    hints, locks, migrations,
    parking::Parking,
    queues, rooms,
    tenants::Meters,
};

const OWNERSHIP_CHECK: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot connect to the store: {0}")]
    Unreachable(String),
    #[error("refusing to use the store: {0}")]
    Unfit(String),
    /// It is starting, and will be worth asking again.
    #[error("{0}")]
    NotYet(String),
    #[error("the store has layout {found}, and this release knows only {known}; upgrade Usher")]
    NewerLayout { found: usize, known: usize },
    #[error("USHER_SECRET is not the secret that this store was set up with")]
    OtherSecret,
    #[error("cannot start the embedded store: {0}")]
    Embedded(String),
    #[error("cannot back up the store: {0}")]
    Backup(String),
    #[error("cannot prepare the store: {0}")]
    Call(#[from] usher_domain::Error),
}

impl OpenError {
    pub(crate) fn from_fred(error: fred::error::Error) -> Self {
        match error.details() {
            reason if reason.starts_with("LOADING") => {
                Self::NotYet("it is loading its data".into())
            }
            reason => Self::Unreachable(reason.into()),
        }
    }
}

#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub redis: Connection,
    pub parking: Parking,
    pub alarms: Alarms,
    pub meters: Meters,
    pub queues: queues::Shared,
    pub rooms: rooms::Shared,
    pub locks: locks::Shared,
    /// Cancelled when the server begins to stop.
    pub draining: CancellationToken,
    /// Work that must finish even if the request that began it is dropped.
    writes: TaskTracker,
    runtime: Handle,
}

impl Store {
    /// Connects, checks and migrates. Background work runs on the caller's runtime.
    pub async fn open(
        endpoint: &Endpoint,
        durability: Durability,
        secret: &Secret,
    ) -> Result<Self, OpenError> {
        let redis = Connection::open(endpoint, durability).await?;
        migrations::migrate(&redis, secret).await?;
        let store = Self(Arc::new(Shared {
            redis,
            parking: Parking::default(),
            alarms: Alarms::default(),
            meters: Meters::default(),
            queues: queues::Shared::new(secret),
            rooms: rooms::Shared::default(),
            locks: locks::Shared::new(secret),
            draining: CancellationToken::new(),
            writes: TaskTracker::new(),
            runtime: Handle::current(),
        }));
        let listener = hints::listen(store.clone());
        tokio::spawn(store.0.draining.clone().run_until_cancelled_owned(listener));
        tokio::spawn(
            store.0.draining.clone().run_until_cancelled_owned(locks::watch(store.clone())),
        );
        Ok(store)
    }

    /// Gives the store to another secret, and returns whether that was a change.
    pub async fn replace_secret(
        endpoint: &Endpoint,
        durability: Durability,
        secret: &Secret,
    ) -> Result<bool, OpenError> {
        migrations::replace_secret(&Connection::open(endpoint, durability).await?, secret).await
    }

    /// Returns once the store has been given to another secret, or to a newer release.
    pub async fn superseded(&self, secret: &Secret) -> OpenError {
        loop {
            tokio::time::sleep(OWNERSHIP_CHECK).await;
            match migrations::migrate(self.redis(), secret).await {
                Ok(()) | Err(OpenError::Call(_)) => {}
                Err(reason) => return reason,
            }
        }
    }

    /// The caller vouches for `id`: it must come from a credential.
    pub fn tenant(&self, id: TenantId) -> TenantStore {
        TenantStore { store: self.clone(), id }
    }

    /// Fails while the store is down or still loading its data.
    pub async fn ping(&self) -> Result<()> {
        self.redis().call("EXISTS", &[crate::keys::STORE]).await.map(drop)
    }

    /// Ends every parked call, now and from now on.
    pub fn begin_draining(&self) {
        self.0.draining.cancel();
    }

    pub fn draining(&self) -> &CancellationToken {
        &self.0.draining
    }

    /// Waits for the writes that are under way.
    pub async fn finish_writes(&self) {
        self.0.writes.close();
        self.0.writes.wait().await;
    }

    pub(crate) fn redis(&self) -> &Connection {
        &self.0.redis
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.writes.spawn_on(work, &self.0.runtime);
    }

    /// If the caller stops waiting, `work` still runs to its end, and its outcome is dropped.
    pub(crate) async fn finish_regardless<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.writes.spawn_on(work, &self.0.runtime).await.map_err(|_| unanswered())?
    }
}

/// One tenant's view of the store.
#[derive(Clone)]
pub struct TenantStore {
    pub(crate) store: Store,
    pub(crate) id: TenantId,
}

impl TenantStore {
    pub fn id(&self) -> &TenantId {
        &self.id
    }
}

impl PartialEq for TenantStore {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for TenantStore {}

impl Hash for TenantStore {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
