//! Rooms themselves, and the ways into and out of one for a site on another domain.

use actix_web::{HttpResponse, web::Json};
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use usher_domain::{
    ErrorKind, Result,
    limits::RoomSeconds,
    rooms::{Room, RoomSettings, UserId},
};
use usher_storage::rooms::RoomStore;
use utoipa::ToSchema;

use super::visitors::page_path;
use crate::{
    auth::{Caller, may},
    http::{ApiResult, Body, ListQuery, Peer, Query, Quiet, parse_json, path_parameter},
};

const LINK_SECONDS: RoomSeconds = RoomSeconds::of::<3600>();

fn room_of<P>(caller: &Caller<P>) -> Result<RoomStore> {
    Ok(caller.tenant.room(path_parameter(&caller.request, "roomName")?))
}

/// Create a room, or replace its settings
///
/// The line and the sessions stay as they are.
#[utoipa::path(put, path = "/api/v1/rooms/{roomName}", tag = "Rooms", request_body = RoomSettings,
    responses(
        (status = 201, description = "Created.", body = Room),
        (status = 200, description = "Changed.", body = Room),
    )
)]
pub async fn put_room(
    caller: Caller<may::Rooms>,
    body: Body<RoomSettings>,
) -> ApiResult<HttpResponse> {
    let (room, settings) = (room_of(&caller)?, body.read().await?);
    settings.check()?;
    let mut response =
        if room.put(&settings).await? { HttpResponse::Created() } else { HttpResponse::Ok() };
    Ok(response.json(room.describe().await?))
}

/// Change some of a room's settings
///
/// Those that are left out keep their values.
#[utoipa::path(patch, path = "/api/v1/rooms/{roomName}", tag = "Rooms",
    request_body(content = ref("#/components/schemas/RoomChanges"), example = json!({"mode": "paused"})),
    responses((status = 200, description = "The room as it is now.", body = Room)))]
pub async fn update_room(
    caller: Caller<may::Rooms>,
    body: Body<Map<String, Value>>,
) -> ApiResult<Json<Room>> {
    let (room, changes) = (room_of(&caller)?, body.read().await?);
    let mut merged = json!(room.describe().await?.settings);
    changes.into_iter().for_each(|(name, value)| merged[name] = value);
    let settings: RoomSettings = parse_json(merged.to_string().as_bytes())?;
    settings.check()?;
    room.put(&settings).await?;
    Ok(Json(room.describe().await?))
}

/// Read a room
#[utoipa::path(get, path = "/api/v1/rooms/{roomName}", tag = "Rooms",
    responses((status = 200, description = "Its settings and exact counts.", body = Room)))]
pub async fn get_room(caller: Caller<may::SeeRooms>) -> ApiResult<Json<Room>> {
    Ok(Json(room_of(&caller)?.describe().await?))
}

#[derive(Serialize, ToSchema)]
pub struct RoomList {
    rooms: Vec<Room>,
    /// How many match the pattern.
    total: u64,
}

/// List rooms
#[utoipa::path(get, path = "/api/v1/rooms", tag = "Rooms", params(ListQuery),
    responses((status = 200, description = "A page, by name.", body = RoomList)))]
pub async fn list_rooms(
    caller: Caller<may::SeeRooms>,
    query: Query<ListQuery>,
) -> ApiResult<Json<RoomList>> {
    let (rooms, total) = caller.tenant.rooms(&query.read()?.listing()?).await?;
    Ok(Json(RoomList { rooms, total }))
}

/// Delete a room
///
/// A gate that names it stays closed; set its mode to `open` to let everyone through.
#[utoipa::path(delete, path = "/api/v1/rooms/{roomName}", tag = "Rooms",
    responses((status = 204, description = "Deleted.")))]
pub async fn delete_room(caller: Caller<may::Rooms>) -> ApiResult<HttpResponse> {
    let room = room_of(&caller)?;
    room.delete().await?;
    caller.audit("delete_room", serde_json::json!({"room": room.name()}));
    Ok(HttpResponse::NoContent().finish())
}

/// Empty a room's line and void its passes
#[utoipa::path(post, path = "/api/v1/rooms/{roomName}/reset", tag = "Rooms",
    responses((status = 204, description = "Reset.")))]
pub async fn reset_room(caller: Caller<may::Rooms>) -> ApiResult<HttpResponse> {
    let room = room_of(&caller)?;
    room.reset().await?;
    caller.audit("reset_room", serde_json::json!({"room": room.name()}));
    Ok(HttpResponse::NoContent().finish())
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewLink {
    user_id: UserId,
    /// Within the room's `allowedOrigins`, the first of which is the default.
    #[schema(examples("https://shop.example/cart"))]
    redirect_url: Option<String>,
    /// How long the link can be opened; an hour by default.
    expires_in_seconds: Option<RoomSeconds>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    url: String,
    /// The same without the server's address, for a site that proxies `/waiting-room`.
    path: String,
    expires_at: DateTime<Utc>,
}

/// Make a signed way into the line for a logged-in user
///
/// However many browsers open it, the user has one place.
#[utoipa::path(post, path = "/api/v1/rooms/{roomName}/links", tag = "Rooms", request_body = NewLink,
    responses((status = 200, description = "Where to send the user.", body = Link)))]
pub async fn create_link(caller: Caller<may::Rooms>, body: Body<NewLink>) -> ApiResult<Json<Link>> {
    Quiet::mark(&caller.request);
    let (room, new) = (room_of(&caller)?, body.read().await?);
    let settings = room.describe().await?.settings;
    if let Some(url) = &new.redirect_url {
        settings.destination(url).map_err(|error| error.at("redirectUrl"))?;
    }
    let lifetime = TimeDelta::seconds(new.expires_in_seconds.unwrap_or(LINK_SECONDS).get().into());
    let expires_at = (Utc::now() + lifetime).round_subsecs(0);
    let signature = caller.state.room_tokens.link(&room, &new.user_id, expires_at);
    let signed = [("user_id", new.user_id.as_str()), ("signature", &signature)];
    let path = page_path(&room, new.redirect_url.as_deref(), &signed);
    let url = Peer::of(&caller.request, &caller.state).server_url() + &path;
    Ok(Json(Link { url, path, expires_at }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    /// The `usher_ticket` in the URL on which the visitor arrived.
    ticket: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Redeemed {
    user_id: UserId,
    /// The pass, to keep in the site's own session and check with `allowed`.
    token: String,
}

/// Trade a ticket for its visitor's pass
///
/// For rooms with `ticketInUrl`. A ticket works once, within a minute.
#[utoipa::path(post, path = "/api/v1/rooms/{roomName}/tickets", tag = "Rooms", request_body = Ticket,
    responses(
        (status = 200, description = "The visitor and their pass.", body = Redeemed),
        (status = 403, description = "`not_admitted`, `missing_scope` or `tenant_inactive`."),
    )
)]
pub async fn redeem_ticket(
    caller: Caller<may::Rooms>,
    body: Body<Ticket>,
) -> ApiResult<Json<Redeemed>> {
    Quiet::mark(&caller.request);
    let (room, tokens) = (room_of(&caller)?, &caller.state.room_tokens);
    let refusal = || ErrorKind::NotAdmitted.because("ticket: it is forged, used or expired");
    let (user_id, purpose) =
        tokens.read_ticket(&room, &body.read().await?.ticket).ok_or_else(refusal)?;
    let session = room.visit(Some(&user_id), purpose).await?.session.ok_or_else(refusal)?;
    Ok(Json(Redeemed { token: tokens.pass(&room, &user_id, session), user_id }))
}
