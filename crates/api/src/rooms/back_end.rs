//! `/api/v1/queue`: the line, for a site whose back end knows its users.

use actix_web::{HttpResponse, HttpResponseBuilder, http::header};
use serde::{Deserialize, Serialize};
use usher_domain::{
    ErrorKind, Result,
    limits::AllowCount,
    rooms::{Mode, RoomName, RoomSettings, Standing, UserId},
};
use usher_storage::{
    if_found,
    rooms::{Purpose, RoomStore},
};
use utoipa::{IntoParams, ToSchema};

use super::cookies::Cookies;
use crate::{
    auth::{Caller, may},
    http::{ApiResult, Query, Quiet},
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UserQuery {
    /// The room; `default` by default.
    #[param(inline)]
    queue: Option<RoomName>,
    #[param(inline)]
    user_id: UserId,
}

fn room_named(caller: &Caller<may::Rooms>, name: Option<RoomName>) -> RoomStore {
    Quiet::mark(&caller.request);
    caller.tenant.room(name.unwrap_or_default())
}

impl Query<UserQuery> {
    fn room_and_user(&self, caller: &Caller<may::Rooms>) -> Result<(RoomStore, UserId)> {
        let UserQuery { queue, user_id } = self.read()?;
        Ok((room_named(caller, queue), user_id))
    }
}

/// Several of these calls are a GET that changes something, so no cache may answer for one.
fn uncached() -> HttpResponseBuilder {
    let mut response = HttpResponse::Ok();
    response.insert_header((header::CACHE_CONTROL, "no-store"));
    response
}

/// Join the line
///
/// A room that was never set up begins here, and admits only through `allow`.
#[utoipa::path(post, path = "/api/v1/queue", tag = "Rooms", params(UserQuery), responses(
    (status = 200, description = "Where the user stands.", body = Standing),
    (status = 409, description = "`already_joined`: the user is waiting or admitted."),
    (status = 429, description = "`room_full`."),
))]
pub async fn join_line(
    caller: Caller<may::Rooms>,
    query: Query<UserQuery>,
) -> ApiResult<HttpResponse> {
    let (room, user) = query.room_and_user(&caller)?;
    let visit = match if_found(room.join(&user, None, false).await)? {
        Some(visit) => visit,
        None => {
            room.create_if_absent(&RoomSettings::manual()).await?;
            room.join(&user, None, false).await?
        }
    };
    Ok(uncached().json(visit.standing))
}

/// Leave the line, or end a session and free its seat
#[utoipa::path(delete, path = "/api/v1/queue", tag = "Rooms", params(UserQuery),
    responses((status = 204, description = "The user is neither waiting nor admitted.")))]
pub async fn leave_line(
    caller: Caller<may::Rooms>,
    query: Query<UserQuery>,
) -> ApiResult<HttpResponse> {
    let (room, user) = query.room_and_user(&caller)?;
    room.leave(&user).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Read a user's place, and keep it alive
#[utoipa::path(get, path = "/api/v1/queue/rank", tag = "Rooms", params(UserQuery),
    responses((status = 200, description = "Where the user stands.", body = Standing)))]
pub async fn get_rank(
    caller: Caller<may::Rooms>,
    query: Query<UserQuery>,
) -> ApiResult<HttpResponse> {
    let (room, user) = query.room_and_user(&caller)?;
    let visit = if_found(room.visit(Some(&user), Purpose::Look).await)?;
    Ok(uncached().json(visit.map_or(Standing::UNKNOWN, |visit| visit.standing)))
}

#[derive(Serialize, ToSchema)]
struct Pass {
    token: String,
}

/// Renew an admitted user's session, and get their pass
#[utoipa::path(get, path = "/api/v1/queue/touch", tag = "Rooms", params(UserQuery), responses(
    (status = 200, description = "The pass, also set as `user-queue-<queue>-token`.", body = Pass),
    (status = 403, description = "`not_admitted`, `missing_scope` or `tenant_inactive`."),
))]
pub async fn touch_session(
    caller: Caller<may::Rooms>,
    query: Query<UserQuery>,
) -> ApiResult<HttpResponse> {
    let (room, user) = query.room_and_user(&caller)?;
    let visit = if_found(room.visit(Some(&user), Purpose::Enter).await)?;
    let session = visit.and_then(|visit| visit.session);
    let session =
        session.ok_or_else(|| ErrorKind::NotAdmitted.because("this user is not admitted"))?;
    let cookies = Cookies { request: &caller.request, state: &caller.state, room: &room };
    let token = caller.state.room_tokens.pass(&room, &user, session);
    Ok(uncached().append_header(cookies.set_pass(&user, session)).json(Pass { token }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AllowedQuery {
    /// The room; `default` by default.
    #[param(inline)]
    queue: Option<RoomName>,
    /// May be left out when a token is given.
    #[param(inline)]
    user_id: Option<UserId>,
    /// A pass, or the whole value of the cookie that holds it.
    token: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Allowed {
    allowed: bool,
    /// Whose the token is, when it was given alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<UserId>,
}

/// Check that a user is admitted
///
/// This claims their turn, or slides their session. A token, if given, must be their live pass.
#[utoipa::path(get, path = "/api/v1/queue/allowed", tag = "Rooms", params(AllowedQuery),
    responses((status = 200, description = "Whether to let them in.", body = Allowed)))]
pub async fn check_allowed(
    caller: Caller<may::Rooms>,
    query: Query<AllowedQuery>,
) -> ApiResult<HttpResponse> {
    let AllowedQuery { queue, user_id: named, token } = query.read()?;
    let room = room_named(&caller, queue);
    let claim = match (&named, token) {
        (_, Some(token)) => {
            let pass = caller.state.room_tokens.read_pass(&room, &token);
            pass.filter(|(holder, _)| named.as_ref().is_none_or(|named| named == holder))
        }
        (Some(user), None) => Some((user.clone(), Purpose::Enter)),
        (None, None) => {
            return Err(usher_domain::Error::invalid("give user_id, token or both").into());
        }
    };
    let (user, purpose) = claim.unzip();
    let visit = if_found(room.visit(user.as_ref(), purpose.unwrap_or(Purpose::Look)).await)?;
    let allowed =
        visit.is_some_and(|visit| visit.session.is_some() || visit.settings.mode == Mode::Open);
    Ok(uncached().json(Allowed { allowed, user_id: user.filter(|_| named.is_none()) }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AllowQuery {
    /// The room; `default` by default.
    #[param(inline)]
    queue: Option<RoomName>,
    #[param(inline)]
    count: AllowCount,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Admitted {
    request_count: AllowCount,
    allowed_count: u32,
}

/// Admit those who have waited longest
///
/// It ignores the rate and a pause, but not `maxActive`. Silent users come after present ones.
#[utoipa::path(post, path = "/api/v1/queue/allow", tag = "Rooms", params(AllowQuery),
    responses((status = 200, description = "How many were admitted.", body = Admitted)))]
pub async fn allow_visitors(
    caller: Caller<may::Rooms>,
    query: Query<AllowQuery>,
) -> ApiResult<HttpResponse> {
    let AllowQuery { queue, count } = query.read()?;
    let allowed_count = caller.tenant.room(queue.unwrap_or_default()).allow(count).await?;
    Ok(uncached().json(Admitted { request_count: count, allowed_count }))
}
