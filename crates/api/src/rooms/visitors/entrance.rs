//! The one URL that a visitor opens and polls: it joins, reports, and finally leads to the site.

use std::net::IpAddr;

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web::Data};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ipnet::Ipv6Net;
use serde::Deserialize;
use url::Url;
use usher_domain::{
    Error, ErrorKind, Result,
    rooms::{Mode, RoomName, RoomSettings, UserId, VisitorState},
};
use usher_storage::rooms::{Purpose, RoomStore, Visit};
use utoipa::IntoParams;

use super::{
    page::{Audience, Status},
    page_path, private, redirect, room_in_path,
};
use crate::{
    State,
    http::{Peer, Query},
    rooms::cookies::{Cookies, Place},
};

const TICKET_PARAMETER: &str = "usher_ticket";
const IPV6_HOUSEHOLD_BITS: u8 = 64;

/// Unknown parameters are ignored, since advertising and mail tools add their own.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntranceQuery {
    /// The room; `default` by default.
    #[param(inline)]
    queue: Option<RoomName>,
    /// Within the room's `allowedOrigins`, the first of which is the default.
    redirect_url: Option<String>,
    /// Only in a signed link.
    user_id: Option<String>,
    /// Only in a signed link.
    signature: Option<String>,
    /// Added by the room, to find out whether its cookie comes back.
    cookie: Option<String>,
}

/// Wait in a room
///
/// Gives the page or, with `Accept: application/json`, the same as data. A first request is
/// redirected with a cookie, and gets a place only once the cookie comes back.
#[utoipa::path(get, path = "/waiting-room/{tenantId}", tag = "Visitors", params(EntranceQuery), responses(
    (status = 200, description = "Where the visitor stands.", content((Status = "application/json"), (String = "text/html"))),
    (status = 302, description = "Back here with a cookie or, once admitted, to the site with a pass."),
    (status = 400, description = "`invalid_request`: a foreign `redirect_url`, or cookies are off."),
    (status = 403, description = "`invalid_link`."),
    (status = 404, description = "`room_not_found`."),
    (status = 429, description = "`room_full` or `rate_limited`."),
    (status = 503, description = "`store_unavailable` or `store_full`."),
))]
pub async fn visit_room(
    request: HttpRequest,
    state: Data<State>,
    query: Query<EntranceQuery>,
) -> HttpResponse {
    let mut audience = Audience::of(&request);
    let outcome = async {
        let query = query.read()?;
        let room = room_in_path(&request, &state, query.queue.clone().unwrap_or_default())?;
        Entrance { request: &request, state: &state, room, query }.serve(&mut audience).await
    };
    outcome.await.unwrap_or_else(|error| audience.refuse(error))
}

struct Entrance<'a> {
    request: &'a HttpRequest,
    state: &'a State,
    room: RoomStore,
    query: EntranceQuery,
}

impl Entrance<'_> {
    async fn serve(&self, audience: &mut Audience) -> Result<HttpResponse> {
        let cookies = Cookies { request: self.request, state: self.state, room: &self.room };
        let linked = self.linked_user()?;
        let place = cookies
            .place()
            .filter(|place| linked.as_ref().is_none_or(|user| *user == place.visitor));
        audience.has_place = place.is_some();
        // A browser whose pass came from the site's back end is that user already.
        let holder = cookies.pass().filter(|_| place.is_none() && linked.is_none());
        let visit = match (&place, &holder) {
            (Some(place), _) => self.room.visit(Some(&place.visitor), Purpose::Enter).await?,
            (None, Some((visitor, pass))) => self.room.visit(Some(visitor), *pass).await?,
            (None, None) => self.room.visit(None, Purpose::Look).await?,
        };
        audience.dress(visit.settings.clone());
        let destination = self.destination(&visit.settings)?;
        let place = place.or_else(|| {
            visit.session.and(holder).map(|(visitor, _)| Place { visitor, first_rank: 0 })
        });

        let Some(mut place) = place else {
            return self.hand_out_place(&cookies, linked, &visit.settings, destination, audience);
        };
        if linked.is_some() {
            // The signature leaves the address bar, where it could be shared, or expire mid-wait.
            return Ok(
                redirect(&page_path(&self.room, self.query.redirect_url.as_deref(), &[])).finish()
            );
        }
        let is_new = visit.standing.state == VisitorState::Unknown;
        let lost_place = is_new && place.first_rank > 0;
        let visit = if is_new { self.join(&place.visitor).await? } else { visit };

        let mut response = private(StatusCode::OK);
        let rank = visit.standing.rank.max(0);
        if is_new || rank > place.first_rank || (visit.session.is_some() && place.first_rank > 0) {
            place.first_rank = rank;
            response.append_header(cookies.set_place(&place));
        }
        let mut status = Status::new(&visit, place.first_rank, lost_place, audience);
        if let Some(session) = visit.session {
            response.append_header(cookies.set_pass(&place.visitor, session));
            status.redirect_url = destination.map(|mut url| {
                if visit.settings.ticket_in_url {
                    let ticket = self.state.room_tokens.ticket(&self.room, &place.visitor, session);
                    let is_not_a_ticket =
                        |pair: &&str| pair.split('=').next() != Some(TICKET_PARAMETER);
                    let kept: Vec<_> = url
                        .query()
                        .unwrap_or_default()
                        .split('&')
                        .filter(is_not_a_ticket)
                        .collect();
                    url.set_query(Some(&kept.join("&")));
                    url.query_pairs_mut().append_pair(TICKET_PARAMETER, &ticket);
                }
                url.into()
            });
        }
        Ok(audience.show(response, &status))
    }

    /// Nothing is stored yet, so a client that drops cookies takes no place however often it asks.
    fn hand_out_place(
        &self,
        cookies: &Cookies<'_>,
        linked: Option<UserId>,
        settings: &RoomSettings,
        destination: Option<Url>,
        audience: &Audience,
    ) -> Result<HttpResponse> {
        let visitor = match linked {
            Some(user) => user,
            None => BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 12]>()).parse()?,
        };
        let cookie = cookies.set_place(&Place { visitor, first_rank: 0 });
        if self.query.cookie.is_none() {
            let again =
                page_path(&self.room, self.query.redirect_url.as_deref(), &[("cookie", "set")]);
            return Ok(redirect(&again).append_header(cookie).finish());
        }
        match destination {
            Some(url) if settings.mode == Mode::Open => Ok(redirect(url.as_str()).finish()),
            _ => Ok(audience.ask_for_cookies(cookie)),
        }
    }

    async fn join(&self, visitor: &UserId) -> Result<Visit> {
        let address = Peer::of(self.request, self.state).address().and_then(limited_address);
        match self.room.join(visitor, address.as_deref(), true).await {
            // Another tab got there first.
            Err(Error { kind: ErrorKind::AlreadyJoined, .. }) => {
                self.room.visit(Some(visitor), Purpose::Enter).await
            }
            // The tenant's limits are no business of its visitors.
            Err(Error { kind: ErrorKind::QuotaExceeded, .. }) => {
                Err(ErrorKind::RoomFull.because("the line is full"))
            }
            outcome => outcome,
        }
    }

    fn linked_user(&self) -> Result<Option<UserId>> {
        let Some(named) = &self.query.user_id else { return Ok(None) };
        let signature = self.query.signature.as_deref().unwrap_or_default();
        match self.state.room_tokens.read_link(&self.room, signature) {
            Some(user) if user.as_str() == named => Ok(Some(user)),
            _ => {
                Err(ErrorKind::InvalidLink
                    .because("user_id: needs a signed link that has not expired"))
            }
        }
    }

    fn destination(&self, settings: &RoomSettings) -> Result<Option<Url>> {
        let asked_for = self.query.redirect_url.as_deref().filter(|url| !url.is_empty());
        let url = asked_for.or(settings.allowed_origins.first().map(|origin| origin.as_str()));
        url.map(|url| settings.destination(url).map_err(|error| error.at("redirect_url")))
            .transpose()
    }
}

/// A private address is not limited: it is most likely a proxy that has not been configured,
/// behind which the whole crowd would look like one visitor.
fn limited_address(address: IpAddr) -> Option<String> {
    match address {
        IpAddr::V4(v4) if v4.is_private() || v4.is_loopback() || v4.is_link_local() => None,
        IpAddr::V6(v6)
            if v6.is_unique_local() || v6.is_loopback() || v6.is_unicast_link_local() =>
        {
            None
        }
        IpAddr::V4(v4) => Some(v4.to_string()),
        IpAddr::V6(v6) => {
            Ipv6Net::new(v6, IPV6_HOUSEHOLD_BITS).ok().map(|network| network.trunc().to_string())
        }
    }
}
