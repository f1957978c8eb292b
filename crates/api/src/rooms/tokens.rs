//! The four things that a room signs. Each is bound to its purpose, tenant, room and visitor.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{DateTime, TimeDelta, Utc};
use usher_domain::rooms::UserId;
use usher_storage::{
    Secret, Signer,
    rooms::{Purpose, RoomStore, Session},
};

const TAG_BYTES: usize = 16;
const TICKET_LIFETIME: TimeDelta = TimeDelta::minutes(1);

pub struct Tokens {
    places: Signer,
    passes: Signer,
    tickets: Signer,
    links: Signer,
}

impl Tokens {
    pub fn new(secret: &Secret) -> Self {
        Self {
            places: secret.signer("room place"),
            passes: secret.signer("room pass"),
            tickets: secret.signer("room ticket"),
            links: secret.signer("room link"),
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

fn signed_parts<'a>(room: &'a RoomStore, payload: &'a [u8]) -> [&'a [u8]; 4] {
    [room.tenant_id().as_str().as_bytes(), room.name().as_str().as_bytes(), b"\0", payload]
}

fn seal(signer: &Signer, room: &RoomStore, claims: &[u8], visitor: &UserId) -> String {
    let payload = [claims, visitor.as_str().as_bytes()].concat();
    let signature = signer.sign(&signed_parts(room, &payload));
    BASE64_URL_SAFE_NO_PAD.encode([&signature[..TAG_BYTES], &payload].concat())
}

fn open<const N: usize>(
    signer: &Signer,
    room: &RoomStore,
    text: &str,
) -> Option<([u8; N], UserId)> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
    let (tag, payload) = bytes.split_first_chunk::<TAG_BYTES>()?;
    let (claims, visitor) = payload.split_first_chunk()?;
    signer.verify(&signed_parts(room, payload), tag).then_some(())?;
    Some((*claims, str::from_utf8(visitor).ok()?.parse().ok()?))
}
