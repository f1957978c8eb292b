//! `/waiting-room`: the only routes that take a tenant from the URL. They reach nothing but the
//! caller's own place in a room that exists.

mod entrance;
mod gate;
mod page;
mod words;

use actix_web::{
    HttpRequest, HttpResponse, HttpResponseBuilder,
    http::{
        StatusCode,
        header::{self, Accept, Header},
    },
};
use usher_domain::{Result, rooms::RoomName};
use usher_storage::rooms::RoomStore;

pub use self::{entrance::*, gate::*};
use crate::{
    State,
    http::{Quiet, path_parameter},
};

fn room_in_path(request: &HttpRequest, state: &State, name: RoomName) -> Result<RoomStore> {
    Quiet::mark(request);
    Ok(state.store.tenant(path_parameter(request, "tenantId")?).room(name))
}

pub fn page_path(room: &RoomStore, redirect_url: Option<&str>, more: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.append_pair("queue", room.name().as_str());
    query.extend_pairs(redirect_url.map(|url| ("redirect_url", url))).extend_pairs(more);
    format!("/waiting-room/{}?{}", room.tenant_id(), query.finish())
}

fn wants_json(request: &HttpRequest) -> bool {
    let ranked = Accept::parse(request).map(|accept| accept.ranked()).unwrap_or_default();
    let first_known = ranked.iter().find(|kind| matches!(kind.subtype().as_str(), "json" | "html"));
    first_known.is_some_and(|kind| kind.subtype() == "json")
}

/// Every reply here is for one visitor only.
fn private(status: StatusCode) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    response.insert_header((header::CACHE_CONTROL, "no-store"));
    response
}

fn redirect(location: &str) -> HttpResponseBuilder {
    let mut response = private(StatusCode::FOUND);
    response.insert_header((header::LOCATION, location));
    response
}
