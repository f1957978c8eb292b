//! Waiting rooms. `lua/lib/keys.lua` describes the layout.

mod visits;

use std::sync::Arc;

use quick_cache::sync::Cache;
use serde::Serialize;
use usher_domain::{
    Error, ErrorKind, Result,
    limits::AllowCount,
    rooms::{Mode, Room, RoomName, RoomSettings, RoomStats, UserId},
    tenants::{Resource, TenantId},
};

pub use self::visits::{Purpose, Session, Visit};
use crate::{
    Listing, TenantStore,
    format::settings,
    keys::Kind,
    redis::{
        Value,
        coalesce::Coalescer,
        reply::{Reply, Token, binary, if_found, millis, to_json},
        script::{Script, script},
    },
};

const REMEMBERED_ROOMS: usize = 1000;

pub(crate) struct Shared {
    joins: Coalescer<visits::JoinCall>,
    visits: Coalescer<visits::VisitCall>,
    last_settings: Cache<(TenantId, RoomName), Arc<RoomSettings>>,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            joins: Coalescer::default(),
            visits: Coalescer::default(),
            last_settings: Cache::new(REMEMBERED_ROOMS),
        }
    }
}

/// One of a tenant's rooms, which need not exist.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RoomStore {
    tenant: TenantStore,
    name: RoomName,
}

/// A room's settings as scripts read them: flat, in milliseconds, with no nulls.
#[derive(Serialize)]
struct Rules {
    address: String,
    mode: Mode,
    per_minute: u32,
    max_waiting: u32,
    session: u64,
    claim: u64,
    abandon: u64,
    presence: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_active: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    joins_per_address: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_session: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opens_at: Option<i64>,
}

/// For the sessions that a script begins.
fn fresh_token() -> Value {
    binary(&rand::random::<Token>())
}

impl TenantStore {
    pub fn room(&self, name: RoomName) -> RoomStore {
        RoomStore { tenant: self.clone(), name }
    }

    /// A page of the rooms that match, and how many match.
    pub async fn rooms(&self, listing: &Listing) -> Result<(Vec<Room>, u64)> {
        self.list(Kind::Room, listing, async |name| self.room(name.parse()?).describe().await).await
    }
}

impl RoomStore {
    pub fn name(&self) -> &RoomName {
        &self.name
    }

    pub fn tenant_id(&self) -> &TenantId {
        &self.tenant.id
    }

    /// Makes the room or replaces its settings, and returns whether it is new.
    pub async fn put(&self, settings: &RoomSettings) -> Result<bool> {
        self.write(settings, true).await
    }

    pub async fn create_if_absent(&self, settings: &RoomSettings) -> Result<()> {
        self.write(settings, false).await.map(drop)
    }

    pub async fn describe(&self) -> Result<Room> {
        let [settings, created_at, waiting, present, active, admitted] =
            self.run(script!("lua/describe.lua"), Vec::new()).await?.fields()?;
        Ok(Room {
            name: self.name.clone(),
            settings: settings::decode(&settings.bytes()?)?,
            created_at: created_at.time()?,
            stats: RoomStats {
                waiting: waiting.int()?,
                present: present.int()?,
                active: active.int()?,
                admitted_last_minute: admitted.int()?,
            },
        })
    }

    /// Empties the line and voids every pass, but keeps the settings.
    pub async fn reset(&self) -> Result<()> {
        self.run(script!("lua/clear.lua"), vec![self.name.as_str().into(), 0.into()])
            .await
            .map(drop)
    }

    pub async fn delete(&self) -> Result<()> {
        self.run(script!("lua/clear.lua"), vec![self.name.as_str().into(), 1.into()])
            .await
            .map(drop)
    }

    /// Returns how many were admitted.
    pub async fn allow(&self, count: AllowCount) -> Result<u32> {
        let mut allowed = 0;
        while allowed < count.get() {
            let args = vec![fresh_token(), (count.get() - allowed).into()];
            let Some(reply) = if_found(self.run(script!("lua/allow.lua"), args).await)? else {
                break;
            };
            let [admitted, could_admit_more] = reply.fields()?;
            allowed += admitted.int::<u32>()?;
            if !could_admit_more.flag()? {
                break;
            }
        }
        Ok(allowed)
    }

    /// Succeeds too if the visitor, or the room, is not there.
    pub async fn leave(&self, visitor: &UserId) -> Result<()> {
        let args = vec![fresh_token(), visitor.as_str().into()];
        if_found(self.run(script!("lua/leave.lua"), args).await).map(drop)
    }

    /// Does one bounded step of whatever is due.
    pub async fn tend(&self) -> Result<()> {
        self.run(script!("lua/tend.lua"), vec![fresh_token(), self.address().into()])
            .await
            .map(drop)
    }

    async fn write(&self, settings: &RoomSettings, replaces: bool) -> Result<bool> {
        let rules = Rules {
            address: self.address(),
            mode: settings.mode,
            per_minute: settings.admit_per_minute.get(),
            max_waiting: settings.max_waiting.get(),
            session: millis(settings.session_seconds.get()),
            claim: millis(settings.claim_seconds.get()),
            abandon: millis(settings.abandon_seconds.get()),
            presence: millis(settings.presence_seconds()),
            max_active: settings.max_active.map(|count| count.get()),
            joins_per_address: settings.max_joins_per_address.map(|count| count.get()),
            max_session: settings.max_session_seconds.map(|seconds| millis(seconds.get())),
            opens_at: settings.opens_at.map(|time| time.timestamp_millis()),
        };
        let old = if_found(self.describe().await)?
            .map(|room| settings::encode(&room.settings))
            .transpose()?;
        let _room = self.tenant.reserve(Resource::Rooms, old.is_none().into()).await?;
        let encoded = settings::encode(settings)?;
        let _bytes =
            self.tenant.reserve_for_settings(old.map(|old| old.len()), encoded.len()).await?;
        let name = self.name.as_str();
        let args =
            vec![name.into(), encoded.into(), to_json(&rules)?.into(), u32::from(replaces).into()];
        self.tenant.adding(Kind::Room, name, self.run(script!("lua/put.lua"), args)).await?.flag()
    }

    fn address(&self) -> String {
        Kind::Room.address(&self.tenant.id, self.name.as_str())
    }

    /// Every room script answers nil when there is no room.
    async fn run(&self, script: &Script, args: Vec<Value>) -> Result<Reply> {
        let keys = Kind::Room.keys(&self.tenant.id, self.name.as_str()).collect();
        let reply = self.tenant.store.redis().run(script, keys, args).await?;
        reply.present().ok_or_else(|| self.not_found())
    }

    fn not_found(&self) -> Error {
        ErrorKind::RoomNotFound.because(format!("there is no room named '{}'", self.name))
    }
}
