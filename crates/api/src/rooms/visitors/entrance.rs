//! The one URL that a visitor opens and polls: it joins, reports, and finally leads to the site.

use std::{net::IpAddr, sync::Arc};

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web::Data};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ipnet::Ipv6Net;
use serde::Deserialize;
use usher_domain::{
    Error, ErrorKind, Result,
    rooms::{Destination, Mode, RoomName, RoomSettings, UserId, VisitorState},
};
use usher_storage::rooms::{Purpose, RoomStore, Visit};
use utoipa::IntoParams;

use super::{
    UNSENT,
    page::{Alert, Audience, Status},
    page_path, private, redirect, room_in_path,
};
use crate::{
    State,
    http::{Peer, Query},
    rooms::cookies::{Cookies, Place},
};

const TICKET_PARAMETER: &str = "usher_ticket";
/// The values of `cookie` after the first offer and the second. There are two because an address with the
/// first may have been copied to a browser that was offered none.
const OFFERS: [&str; 2] = ["set", "again"];
const IPV6_HOUSEHOLD_BITS: u8 = 64;

/// Unknown parameters are ignored, since advertising and mail tools add their own.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntranceQuery {
    /// The room; `default` by default.
    #[param(inline)]
    queue: Option<RoomName>,
    /// Within the room's `allowedOrigins`, the first of which is the default. With none, only a path.
    redirect_url: Option<String>,
    /// Written by the room in place of a long `redirect_url`.
    redirect_base64: Option<String>,
    /// Added by the gate when it has turned a form away.
    unsent: Option<String>,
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
        let mut query = query.read()?;
        if let Some(encoded) = query.redirect_base64.take() {
            let url = BASE64_URL_SAFE_NO_PAD
                .decode(encoded)
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok());
            query.redirect_url =
                Some(url.ok_or_else(|| Error::invalid("redirect_base64: is not a URL in base64"))?);
        }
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
        let place = match (place, holder) {
            (Some(place), _) => Some(place),
            (None, Some((visitor, pass))) => {
                // It counts as joined, or it would be given a place cookie, which outlasts the pass.
                let Visit { session, generation, .. } =
                    self.room.visit(Some(&visitor), pass).await?;
                session.map(|_| Place { generation, ..Place::new(visitor) })
            }
            (None, None) => None,
        };
        let Some(mut place) = place else {
            return self.hand_out_place(&cookies, linked, audience).await;
        };
        if linked.is_some() || self.query.cookie.as_deref() == Some(OFFERS[1]) {
            // The signature leaves the address bar, where it could be shared, or expire mid-wait.
            return Ok(redirect(&self.own_path(None)).finish());
        }

        let (visit, is_new) = self.enter(&place, audience).await?;
        let is_reset = ![0, visit.generation].contains(&place.generation);
        let alert = match (is_new && place.first_rank > 0, is_reset) {
            (true, true) => Some(Alert::Reset),
            (true, false) => Some(Alert::Absent),
            (false, _) => None,
        };

        let mut response = private(StatusCode::OK);
        let rank = visit.standing.rank.max(0);
        let is_done_waiting = visit.session.is_some() && place.first_rank > 0;
        if is_new
            || rank > place.first_rank
            || is_done_waiting
            || place.generation != visit.generation
        {
            (place.first_rank, place.generation) = (rank, visit.generation);
            response.append_header(cookies.set_place(&place));
        }
        let mut status = Status::new(&visit, place.first_rank, alert, audience);
        if let Some(session) = visit.session {
            response.append_header(cookies.set_pass(&place.visitor, session));
            status.redirect_url = self.destination(&visit.settings)?.map(|mut destination| {
                if visit.settings.ticket_in_url {
                    let ticket = self.state.room_tokens.ticket(&self.room, &place.visitor, session);
                    destination.set_parameter(TICKET_PARAMETER, &ticket);
                }
                destination.to_string()
            });
        }
        if self.query.unsent.is_some() {
            status.tell_of_unsent_request(audience);
        }
        Ok(audience.show(response, &status))
    }

    /// Nothing is stored yet, so a client that drops cookies takes no place however often it asks.
    async fn hand_out_place(
        &self,
        cookies: &Cookies<'_>,
        linked: Option<UserId>,
        audience: &mut Audience,
    ) -> Result<HttpResponse> {
        let visitor = match linked {
            Some(user) => user,
            None => BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 12]>()).parse()?,
        };
        let cookie = cookies.set_place(&Place::new(visitor));
        let offers_made = OFFERS
            .iter()
            .position(|offer| self.query.cookie.as_deref() == Some(offer))
            .map_or(0, |at| at + 1);
        if let Some(offer) = OFFERS.get(offers_made) {
            return Ok(redirect(&self.own_path(Some(offer))).append_header(cookie).finish());
        }
        let settings = self.read_settings(audience).await?;
        Ok(match self.destination(&settings)? {
            Some(destination) if settings.mode == Mode::Open => {
                redirect(&destination.to_string()).finish()
            }
            _ => audience.ask_for_cookies(cookie),
        })
    }

    /// Also whether the visitor has only now joined. An arrival and a poll each take one script.
    async fn enter(&self, place: &Place, audience: &mut Audience) -> Result<(Visit, bool)> {
        if place.generation != 0
            && let Some(known) = self.find(place, audience).await?
        {
            return Ok((known, false));
        }
        // An address that leads nowhere must take no place. Only a refusal needs fresh settings.
        if self.room.last_settings().is_none_or(|settings| self.destination(&settings).is_err()) {
            let settings = self.read_settings(audience).await?;
            self.destination(&settings)?;
        }
        let address = Peer::of(self.request, self.state).address().and_then(limited_address);
        match self.room.join(&place.visitor, address.as_deref(), true).await {
            Ok(joined) => {
                audience.dress(joined.settings.clone());
                Ok((joined, true))
            }
            Err(error @ Error { kind: ErrorKind::Unavailable, .. }) => Err(error),
            // Another tab may have got there first.
            Err(refusal) => self.find(place, audience).await?.map(|known| (known, false)).ok_or(
                match refusal.kind {
                    // The tenant's limits are no business of its visitors.
                    ErrorKind::QuotaExceeded => ErrorKind::RoomFull.because("the line is full"),
                    _ => refusal,
                },
            ),
        }
    }

    async fn find(&self, place: &Place, audience: &mut Audience) -> Result<Option<Visit>> {
        let visit = self.room.visit(Some(&place.visitor), Purpose::Enter).await?;
        audience.dress(visit.settings.clone());
        self.destination(&visit.settings)?;
        Ok(Some(visit).filter(|visit| visit.standing.state != VisitorState::Unknown))
    }

    async fn read_settings(&self, audience: &mut Audience) -> Result<Arc<RoomSettings>> {
        let settings = self.room.visit(None, Purpose::Look).await?.settings;
        audience.dress(settings.clone());
        Ok(settings)
    }

    /// Without any signed link.
    fn own_path(&self, offer: Option<&str>) -> String {
        let more =
            [self.query.unsent.as_ref().map(|_| UNSENT), offer.map(|offer| ("cookie", offer))];
        page_path(
            &self.room,
            self.query.redirect_url.as_deref(),
            &Vec::from_iter(more.into_iter().flatten()),
        )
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

    fn destination(&self, settings: &RoomSettings) -> Result<Option<Destination>> {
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
