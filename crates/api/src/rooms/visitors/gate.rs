//! The check that a proxy makes before each request to the site.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header},
    web::Data,
};
use serde_json::json;
use usher_domain::rooms::{Mode, Origin, RoomSettings};
use usher_storage::rooms::{Purpose, RoomStore};

use super::{page_path, private, redirect, room_in_path, wants_json};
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
    (status = 204, description = "Let the request through."),
    (status = 302, description = "To the room, for a proxy that sends `X-Forwarded-Method`."),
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
    if visit.session.is_some() || visit.settings.mode == Mode::Open {
        return Ok(private(StatusCode::NO_CONTENT).finish());
    }

    let peer = Peer::of(&request, &state);
    let location = way_to_room(&peer, &room, &visit.settings);
    // Traefik and Caddy relay a redirect, and both send this header. nginx would turn it into a 500.
    let relayed_method = peer.header("x-forwarded-method");
    let method = relayed_method.or_else(|| peer.header("x-original-method")).unwrap_or("GET");
    // A redirect would lose a body, and a program could not read the page.
    let is_browser = matches!(method, "GET" | "HEAD") && !wants_json(&request);
    if is_browser && relayed_method.is_some() {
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

/// The room's page on the site's own origin, set to lead back to the URL that was asked for.
fn way_to_room(peer: &Peer<'_>, room: &RoomStore, settings: &RoomSettings) -> String {
    let here =
        Origin::try_from(peer.origin()).ok().filter(|here| settings.allowed_origins.contains(here));
    let origin = here.as_ref().or(settings.allowed_origins.first()).map_or("", Origin::as_str);
    // Any peer may give the path: it says no more than the `redirect_url` that anyone can write.
    let path = peer.header("x-forwarded-uri").or_else(|| peer.header("x-original-uri"));
    let asked_for = path.filter(|path| path.starts_with('/')).map(|path| format!("{origin}{path}"));
    let asked_for = asked_for.filter(|url| settings.destination(url).is_ok());
    format!("{origin}{}", page_path(room, asked_for.as_deref(), &[]))
}
