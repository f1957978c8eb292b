//! A room's two cookies: the place, which only the room's own page sees, and the pass, which the
//! whole site sends so that the gate can check it.

use actix_web::{
    HttpRequest,
    http::header::{self, HeaderName},
};
use usher_domain::{limits::RoomSeconds, rooms::UserId};
use usher_storage::rooms::{Purpose, RoomStore, Session};

use super::tokens::{PASS_SEPARATOR, own_part, split_passes};
use crate::{State, http::Peer};

/// Other tenants' passes that one cookie keeps beside this room's, within a browser's 4 KiB.
const OTHER_PASSES: usize = 3;
const PASS_BYTES: usize = 800;

pub type SetCookie = (HeaderName, String);

#[derive(Clone)]
pub struct Place {
    pub visitor: UserId,
    /// The rank at which the wait began, for the progress bar; 0 if it has not.
    pub first_rank: i64,
    /// The room's, when the visitor joined; 0 if they have not.
    pub generation: u64,
}

impl Place {
    pub fn new(visitor: UserId) -> Self {
        Self { visitor, first_rank: 0, generation: 0 }
    }
}

pub struct Cookies<'a> {
    pub request: &'a HttpRequest,
    pub state: &'a State,
    pub room: &'a RoomStore,
}

impl Cookies<'_> {
    pub fn place(&self) -> Option<Place> {
        self.values("place").find_map(|value| {
            let mut parts = value.split('.');
            let visitor = self.state.room_tokens.read_place(self.room, parts.next()?)?;
            let first_rank = parts.next()?.parse::<u32>().unwrap_or(0).into();
            let generation = parts.next().and_then(|text| text.parse().ok()).unwrap_or(0);
            Some(Place { visitor, first_rank, generation })
        })
    }

    pub fn set_place(&self, place: &Place) -> SetCookie {
        let sealed = self.state.room_tokens.place(self.room, &place.visitor);
        let value = format!("{sealed}.{}.{}", place.first_rank, place.generation);
        self.set("place", &value, &format!("/waiting-room/{}", self.room.tenant_id()))
    }

    pub fn pass(&self) -> Option<(UserId, Purpose)> {
        self.values("token").find_map(|value| self.state.room_tokens.read_pass(self.room, value))
    }

    /// Two tenants' rooms of one name on one host share this cookie, so the other's pass is kept.
    pub fn set_pass(&self, visitor: &UserId, session: Session) -> SetCookie {
        let own = self.state.room_tokens.pass(self.room, visitor, session);
        let is_anothers = |pass: &&str| {
            let is_plain =
                pass.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            is_plain && pass.len() <= PASS_BYTES && own_part(self.room, pass).is_none()
        };
        let others =
            self.values("token").flat_map(split_passes).filter(is_anothers).take(OTHER_PASSES);
        let passes: Vec<_> = [own.as_str()].into_iter().chain(others).collect();
        self.set("token", &passes.join(PASS_SEPARATOR), "/")
    }

    fn name(&self, kind: &str) -> String {
        format!("user-queue-{}-{kind}", self.room.name())
    }

    /// Works on bytes, because one of the site's own cookies may not be ASCII.
    fn values(&self, kind: &str) -> impl Iterator<Item = &str> {
        let prefix = self.name(kind) + "=";
        let headers = self.request.headers().get_all(header::COOKIE);
        let pairs = headers.flat_map(|value| value.as_bytes().split(|byte| *byte == b';'));
        pairs.filter_map(move |pair| {
            str::from_utf8(pair.trim_ascii().strip_prefix(prefix.as_bytes())?).ok()
        })
    }

    /// The store decides when a place or a session ends, so the cookie need only outlast them.
    fn set(&self, kind: &str, value: &str, path: &str) -> SetCookie {
        let (name, lifetime) = (self.name(kind), RoomSeconds::MAX.get());
        let secure = if Peer::of(self.request, self.state).is_https() { "; Secure" } else { "" };
        let cookie = format!(
            "{name}={value}; Path={path}; Max-Age={lifetime}; HttpOnly; SameSite=Lax{secure}"
        );
        (header::SET_COOKIE, cookie)
    }
}
