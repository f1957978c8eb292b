//! The check that a proxy makes before each request to the site.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header},
    web::Data,
};
use serde_json::json;
use usher_domain::rooms::{Mode, Origin, RoomSettings, path_reference};
use usher_storage::rooms::{Purpose, RoomStore};

use super::{UNSENT, original::Original, page_path, private, redirect, room_in_path};
use crate::{
    State,
    http::{ApiResult, Peer, path_parameter},
    rooms::cookies::Cookies,
};

/// Check a visitor's pass, for a proxy
///
/// For nginx's `auth_request`, Traefik's `forwardAuth` and Caddy's `forward_auth`. It slides the
/// session in the store, so no reply needs to carry a cookie.
#[utoipa::path(get, path = "/waiting-room/{tenantId}/gate/{roomName}", tag = "Visitors", responses(
    (status = 204, description = "Let the request through: it has a pass, or is a CORS preflight."),
    (status = 302, description = "To the room, for a navigation through a proxy that sends `X-Forwarded-Method`."),
    (status = 400, description = "`invalid_request`."),
    (status = 401, description = "`waiting_required`, with the room in `Location`: for nginx, and for programs."),
    (status = 404, description = "`room_not_found`."),
    (status = 503, description = "`store_unavailable`."),
))]
pub async fn check_gate(request: HttpRequest, state: Data<State>) -> ApiResult<HttpResponse> {
    let room = room_in_path(&request, &state, path_parameter(&request, "roomName")?)?;
    let (visitor, purpose) =
        Cookies { request: &request, state: &state, room: &room }.pass().unzip();
    let visit = room.visit(visitor.as_ref(), purpose.unwrap_or(Purpose::Look)).await?;
    let original = Original { request: &request, peer: Peer::of(&request, &state) };
    if visit.session.is_some() || visit.settings.mode == Mode::Open || original.is_preflight() {
        return Ok(private(StatusCode::NO_CONTENT).finish());
    }

    let is_browser = original.is_navigation();
    let location = way_to_room(&original, is_browser, &room, &visit.settings);
    if is_browser && original.relays_redirects() {
        return Ok(redirect(&location).finish());
    }
    let problem = json!({
        "type": "about:blank", "title": "Unauthorized", "status": 401, "code": "waiting_required",
        "detail": "wait your turn at waitingRoomUrl", "waitingRoomUrl": location,
    });
    Ok(private(StatusCode::UNAUTHORIZED)
        .insert_header((header::LOCATION, location))
        .insert_header(("x-usher-caller", if is_browser { "browser" } else { "program" }))
        .content_type("application/problem+json")
        .json(problem))
}

/// The room's page on the site's own origin, set to lead back to the URL that was asked for. A form, or a
/// URL that cannot be carried, leads back to the page that it came from.
fn way_to_room(
    original: &Original<'_>,
    is_browser: bool,
    room: &RoomStore,
    settings: &RoomSettings,
) -> String {
    let seen_origin = original.peer.origin();
    let here = Origin::try_from(seen_origin.clone())
        .ok()
        .filter(|here| settings.allowed_origins.contains(here));
    let origin = here.as_ref().or(settings.allowed_origins.first()).map_or("", Origin::as_str);
    let url_of = |path: &str| path_reference(&format!("{origin}{path}"));
    let is_allowed = |url: &String| settings.destination(url).is_ok();

    let asked_for = Some(url_of(original.path().unwrap_or("/"))).filter(is_allowed);
    if !is_browser || (original.is_read() && asked_for.is_some()) {
        return format!("{origin}{}", page_path(room, asked_for.as_deref(), &[]));
    }
    let came_from =
        original.peer.header("referer").map(|url| match url.strip_prefix(&seen_origin) {
            Some(path) if path.starts_with('/') => url_of(path),
            _ => url.to_owned(),
        });
    let back = came_from.filter(is_allowed).unwrap_or_else(|| url_of("/"));
    format!("{origin}{}", page_path(room, Some(&back), &[UNSENT]))
}
