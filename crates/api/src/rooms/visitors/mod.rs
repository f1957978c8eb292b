//! `/waiting-room`: the only routes that take a tenant from the URL. They reach nothing but the
//! caller's own place in a room that exists.

mod entrance;
mod gate;
mod original;
mod page;
mod words;

use actix_web::{
    HttpRequest, HttpResponse, HttpResponseBuilder,
    http::{
        StatusCode,
        header::{self, Accept, Header},
    },
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use url::form_urlencoded;
use usher_domain::{Result, rooms::RoomName};
use usher_storage::rooms::RoomStore;

pub use self::{entrance::*, gate::*};
use crate::{
    State,
    http::{Quiet, path_parameter},
};

const SHORT_URL_BYTES: usize = 2048;
/// Marks the page of a visitor whose request the gate could not carry through the room.
const UNSENT: (&str, &str) = ("unsent", "1");

fn room_in_path(request: &HttpRequest, state: &State, name: RoomName) -> Result<RoomStore> {
    Quiet::mark(request);
    Ok(state.store.tenant(path_parameter(request, "tenantId")?).room(name))
}

pub fn page_path(room: &RoomStore, redirect_url: Option<&str>, more: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("queue", room.name().as_str());
    if let Some(url) = redirect_url {
        // Escapes can make a URL three times as long, which the proxy that took it would then refuse.
        let escaped_bytes: usize =
            form_urlencoded::byte_serialize(url.as_bytes()).map(str::len).sum();
        if escaped_bytes > SHORT_URL_BYTES.max(url.len() * 4 / 3) {
            query.append_pair("redirect_base64", &BASE64_URL_SAFE_NO_PAD.encode(url));
        } else {
            query.append_pair("redirect_url", url);
        }
    }
    format!("/waiting-room/{}?{}", room.tenant_id(), query.extend_pairs(more).finish())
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
