//! Waiting rooms: the operator's routes, the back end's, and the visitors'.

mod back_end;
mod cookies;
mod manage;
mod tokens;
mod visitors;

use actix_web::web::{self, ServiceConfig};
use utoipa::OpenApi;

pub use self::tokens::Tokens;

#[derive(OpenApi)]
#[openapi(paths(
    manage::list_rooms,
    manage::put_room,
    manage::update_room,
    manage::get_room,
    manage::delete_room,
    manage::reset_room,
    manage::create_link,
    manage::redeem_ticket,
    back_end::join_line,
    back_end::leave_line,
    back_end::allow_visitors,
    back_end::check_allowed,
    back_end::get_rank,
    back_end::touch_session,
    visitors::visit_room,
    visitors::check_gate,
))]
pub struct Spec;

pub fn routes(routes: &mut ServiceConfig) {
    let line = web::scope("/api/v1/queue")
        .service(web::resource("").post(back_end::join_line).delete(back_end::leave_line))
        .service(web::resource("/rank").get(back_end::get_rank))
        .service(web::resource("/allowed").get(back_end::check_allowed))
        .service(web::resource("/touch").get(back_end::touch_session))
        .service(web::resource("/allow").post(back_end::allow_visitors));
    let rooms = web::scope("/api/v1/rooms")
        .service(web::resource("").get(manage::list_rooms))
        .service(
            web::resource("/{roomName}")
                .put(manage::put_room)
                .patch(manage::update_room)
                .get(manage::get_room)
                .delete(manage::delete_room),
        )
        .service(web::resource("/{roomName}/reset").post(manage::reset_room))
        .service(web::resource("/{roomName}/links").post(manage::create_link))
        .service(web::resource("/{roomName}/tickets").post(manage::redeem_ticket));
    let visitors = web::scope("/waiting-room")
        .service(web::resource("/{tenantId}/gate/{roomName}").to(visitors::check_gate))
        .service(web::resource("/{tenantId}").get(visitors::visit_room));
    routes.service(visitors).service(line).service(rooms);
}
