//! The two calls that a crowd makes, joining and asking where it stands. Both are coalesced.

use std::{sync::Arc, time::Duration};

use bytes::BufMut;
use usher_domain::{
    ErrorKind, Result,
    rooms::{RoomName, RoomSettings, Seats, Standing, Turnover, UserId, VisitorState},
    tenants::{Resource, TenantId},
};

use super::{RoomStore, fresh_token};
use crate::tenants::Tier;
use crate::{
    format::settings,
    redis::{
        Value,
        coalesce::{Call, Weight},
        reply::{Reply, Token, put_text, unexpected},
        script::script,
    },
};

/// What the store needs for a visitor; `VISITOR_BYTES` in room.lua is the same.
const VISITOR_BYTES: u64 = 250;

/// What a pass or a ticket is bound to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Session {
    pub token: Token,
    pub tickets_redeemed: u32,
}

#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    /// Keeps a place, and claims nothing.
    Look,
    /// Keeps a place, claims a turn, or slides a session.
    Enter,
    /// Slides a session, but only this one.
    ShowPass(Token),
    /// The same, but only once.
    Redeem(Session),
}

pub struct Visit {
    pub standing: Standing,
    /// Set if the visitor is admitted.
    pub session: Option<Session>,
    pub settings: Arc<RoomSettings>,
    /// Zero once the room is open.
    pub opens_in: Duration,
    /// Changes when the room is reset, or made again. Never zero.
    pub generation: u64,
}

pub struct RoomCall<const JOINS: bool>(Value);
pub type JoinCall = RoomCall<true>;
pub type VisitCall = RoomCall<false>;

/// What a script says about the room, once for all its callers.
struct Conditions {
    settings: Arc<RoomSettings>,
    opens_in: Duration,
    generation: u64,
    turnover: Turnover,
}

impl<const JOINS: bool> Call for RoomCall<JOINS> {
    type Target = RoomStore;
    type Output = Result<Visit>;

    /// A visitor takes several commands, so fewer of them than of messages go in one script.
    fn weight(&self) -> Weight {
        Weight { items: 4, bytes: 0 }
    }

    async fn run(room: &RoomStore, calls: Vec<Self>) -> Result<Vec<Self::Output>> {
        let script = if JOINS { script!("lua/join.lua") } else { script!("lua/visit.lua") };
        let args =
            [fresh_token()].into_iter().chain(calls.into_iter().map(|call| call.0)).collect();
        let [settings, opens_in, generation, measured, standings] =
            room.run(script, args).await?.fields()?;
        let [per_hour, taken, taken_millis, freed, freed_millis] = measured.fields()?;
        let conditions = Conditions {
            settings: Arc::new(settings::decode(&settings.bytes()?)?),
            opens_in: Duration::from_millis(opens_in.int()?),
            generation: generation.int()?,
            turnover: Turnover {
                admissions_per_hour: per_hour.int()?,
                taken: Seats { count: taken.int()?, millis: taken_millis.int()? },
                freed: Seats { count: freed.int()?, millis: freed_millis.int()? },
            },
        };
        room.tenant
            .store
            .0
            .rooms
            .last_settings
            .insert(room.identity(), conditions.settings.clone());
        standings.rows(|[standing]| Ok(conditions.visit(standing)))
    }
}

fn already_joined() -> usher_domain::Error {
    ErrorKind::AlreadyJoined.because("this user is already waiting or admitted")
}

impl Conditions {
    fn visit(&self, reply: Reply) -> Result<Visit> {
        let [outcome, first, second] = reply.fields()?;
        let (standing, session) = match &outcome.bytes()?[..] {
            b"unknown" => (Standing::UNKNOWN, None),
            b"waiting" => (self.in_line(first.int()?, second.int()?), None),
            b"admitted" => (
                Standing {
                    state: VisitorState::Admitted,
                    estimated_wait_seconds: Some(0),
                    ..Standing::UNKNOWN
                },
                Some(Session { token: first.array()?, tickets_redeemed: second.int()? }),
            ),
            b"duplicate" => return Err(already_joined()),
            b"full" => {
                return Err(ErrorKind::RoomFull.because("the line is as long as maxWaiting allows"));
            }
            b"too fast" => {
                return Err(
                    ErrorKind::RateLimited.because("too many have joined from this address")
                );
            }
            _ => return Err(unexpected("an outcome")),
        };
        Ok(Visit {
            standing,
            session,
            settings: self.settings.clone(),
            opens_in: self.opens_in,
            generation: self.generation,
        })
    }

    fn in_line(&self, waiting_ahead: u64, stepped_over_ahead: u64) -> Standing {
        if !self.opens_in.is_zero() {
            // Showing a place before the opening would invite leaving and drawing again.
            let opens_in = self.opens_in.as_secs() + 1;
            let poll_after_seconds = self
                .settings
                .poll_seconds(u64::MAX, None)
                .min(opens_in.try_into().unwrap_or(u32::MAX));
            return Standing {
                rank: 0,
                state: VisitorState::Early,
                estimated_wait_seconds: None,
                poll_after_seconds,
            };
        }
        let estimated_wait_seconds = self.turnover.wait_seconds(&self.settings, waiting_ahead);
        Standing {
            rank: (waiting_ahead + stepped_over_ahead + 1) as i64,
            state: VisitorState::Waiting,
            estimated_wait_seconds,
            poll_after_seconds: self.settings.poll_seconds(waiting_ahead, estimated_wait_seconds),
        }
    }
}

impl RoomStore {
    /// As they were when this server last served one of the room's visitors.
    pub fn last_settings(&self) -> Option<Arc<RoomSettings>> {
        self.tenant.store.0.rooms.last_settings.get(&self.identity())
    }

    fn identity(&self) -> (TenantId, RoomName) {
        (self.tenant.id.clone(), self.name.clone())
    }

    /// `address` counts toward `maxJoinsPerAddress`.
    pub async fn join(
        &self,
        visitor: &UserId,
        address: Option<&str>,
        claims: bool,
    ) -> Result<Visit> {
        let _room =
            match self.tenant.try_reserve(Tier::Usual, Resource::Bytes, VISITOR_BYTES).await? {
                Ok(room) => room,
                Err(refusal) => {
                    let state = self.visit(Some(visitor), Purpose::Look).await?.standing.state;
                    return Err(if state == Standing::UNKNOWN.state {
                        refusal
                    } else {
                        already_joined()
                    });
                }
            };
        let mut argument = rand::random::<[u8; 5]>().to_vec();
        for text in [visitor.as_str(), address.unwrap_or_default()] {
            put_text(&mut argument, text);
        }
        argument.put_u8(claims.into());
        let store = &self.tenant.store;
        store.0.rooms.joins.submit(store, self, RoomCall(Value::Bytes(argument.into()))).await?
    }

    /// With no visitor, this only reads the room's settings.
    pub async fn visit(&self, visitor: Option<&UserId>, purpose: Purpose) -> Result<Visit> {
        let (code, session) = match purpose {
            Purpose::Look => (0, Session::default()),
            Purpose::Enter => (1, Session::default()),
            Purpose::ShowPass(token) => (2, Session { token, tickets_redeemed: 0 }),
            Purpose::Redeem(session) => (3, session),
        };
        let mut argument = visitor.map_or("", UserId::as_str).as_bytes().to_vec();
        argument.put_slice(&[0, code]);
        argument.put_slice(&session.token);
        argument.put_u32(session.tickets_redeemed);
        let store = &self.tenant.store;
        store.0.rooms.visits.submit(store, self, RoomCall(Value::Bytes(argument.into()))).await?
    }
}
