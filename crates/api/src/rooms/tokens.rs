//! The four things that a room signs. Each is bound to its purpose, tenant, room and visitor.

use chrono::{DateTime, TimeDelta, Utc};
use usher_domain::rooms::UserId;
use usher_storage::{
    Layout, Sealer, Secret,
    rooms::{Purpose, RoomStore, Session},
};

const TICKET_LIFETIME: TimeDelta = TimeDelta::minutes(1);

pub struct Tokens {
    places: Sealer,
    passes: Sealer,
    tickets: Sealer,
    links: Sealer,
}

impl Tokens {
    pub fn new(secret: &Secret) -> Self {
        let sealer = |purpose| Sealer::new(secret, purpose, Layout::TagFirst);
        Self {
            places: sealer("room place"),
            passes: sealer("room pass"),
            tickets: sealer("room ticket"),
            links: sealer("room link"),
        }
    }

    /// Says which visitor a browser is.
    pub fn place(&self, room: &RoomStore, visitor: &UserId) -> String {
        seal(&self.places, room, &[], visitor)
    }

    pub fn read_place(&self, room: &RoomStore, text: &str) -> Option<UserId> {
        open::<0>(&self.places, room, text).map(|([], visitor)| visitor)
    }

    /// Lasts as long as its session, which slides in the store: a pass with an end of its own
    /// would throw people out, because proxies drop the cookie that would renew it.
    pub fn pass(&self, room: &RoomStore, visitor: &UserId, session: Session) -> String {
        format!("{}.{}", room.tenant_id(), seal(&self.passes, room, &session.token, visitor))
    }

    /// Finds this room's pass in a cookie's value, which may hold other tenants' too.
    pub fn read_pass(&self, room: &RoomStore, text: &str) -> Option<(UserId, Purpose)> {
        let sealed = split_passes(text).find_map(|pass| own_part(room, pass))?;
        open(&self.passes, room, sealed).map(|(token, visitor)| (visitor, Purpose::ShowPass(token)))
    }

    /// Stands in for a pass in a URL, where it may be logged or shared.
    pub fn ticket(&self, room: &RoomStore, visitor: &UserId, session: Session) -> String {
        let expiry = (Utc::now() + TICKET_LIFETIME).timestamp().to_be_bytes();
        let claims =
            [&expiry[..], &session.token, &session.tickets_redeemed.to_be_bytes()].concat();
        seal(&self.tickets, room, &claims, visitor)
    }

    pub fn read_ticket(&self, room: &RoomStore, text: &str) -> Option<(UserId, Purpose)> {
        let (claims, visitor) = open::<20>(&self.tickets, room, text)?;
        let (expiry, rest) = claims.split_first_chunk()?;
        let session = Session {
            token: *rest.first_chunk()?,
            tickets_redeemed: u32::from_be_bytes(*rest.last_chunk()?),
        };
        is_ahead(*expiry).then_some((visitor, Purpose::Redeem(session)))
    }

    pub fn link(&self, room: &RoomStore, visitor: &UserId, expires_at: DateTime<Utc>) -> String {
        seal(&self.links, room, &expires_at.timestamp().to_be_bytes(), visitor)
    }

    pub fn read_link(&self, room: &RoomStore, text: &str) -> Option<UserId> {
        open(&self.links, room, text)
            .and_then(|(expiry, visitor)| is_ahead(expiry).then_some(visitor))
    }
}

pub const PASS_SEPARATOR: &str = "~";

pub fn split_passes(text: &str) -> impl Iterator<Item = &str> {
    text.split(PASS_SEPARATOR).filter(|pass| !pass.is_empty())
}

/// The signed part of a pass, if it claims to be of this room's tenant.
pub fn own_part<'a>(room: &RoomStore, pass: &'a str) -> Option<&'a str> {
    pass.strip_prefix(room.tenant_id().as_str())?.strip_prefix('.')
}

fn is_ahead(timestamp: [u8; 8]) -> bool {
    i64::from_be_bytes(timestamp) > Utc::now().timestamp()
}

fn context(room: &RoomStore) -> [&[u8]; 3] {
    [room.tenant_id().as_str().as_bytes(), room.name().as_str().as_bytes(), b"\0"]
}

fn seal(sealer: &Sealer, room: &RoomStore, claims: &[u8], visitor: &UserId) -> String {
    sealer.seal(&[claims, visitor.as_str().as_bytes()].concat(), &context(room))
}

fn open<const N: usize>(
    sealer: &Sealer,
    room: &RoomStore,
    text: &str,
) -> Option<([u8; N], UserId)> {
    let opened = sealer.open(text, &context(room))?;
    let (claims, visitor) = opened.split_first_chunk()?;
    Some((*claims, str::from_utf8(visitor).ok()?.parse().ok()?))
}
