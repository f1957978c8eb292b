//! Keeps a large reply within its budget until the client has read it.
//!
//! The server would copy a whole body to the connection's buffer, which nothing bounds. So it is
//! given a slice at a time, and asks for the next only when the last has gone.

use std::{
    cell::RefCell,
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
    time::Duration,
};

use actix_web::{
    HttpMessage, HttpRequest,
    body::{BodySize, BoxBody, MessageBody},
    dev::ServiceResponse,
    rt::{spawn, task::JoinHandle, time::sleep},
    web::Bytes,
};
use usher_domain::limits::KIB;
use usher_storage::tenants::ReplyRoom;

const SLICE: usize = 128 * KIB;
/// After this, what is left is dropped, and the connection is closed if its client ever reads on.
const TIME_TO_READ: Duration = Duration::from_secs(30);

struct Paced {
    length: u64,
    unsent: Rc<RefCell<Option<(Bytes, ReplyRoom)>>>,
    timer: JoinHandle<()>,
    has_given_way: bool,
}

impl MessageBody for Paced {
    type Error = io::Error;

    fn size(&self) -> BodySize {
        BodySize::Sized(self.length)
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Bytes>>> {
        // A client that reads quickly would otherwise keep the worker until it had everything.
        self.has_given_way = !self.has_given_way;
        if self.has_given_way {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(match &mut *self.unsent.borrow_mut() {
            Some((rest, _)) => (!rest.is_empty()).then(|| Ok(rest.split_to(rest.len().min(SLICE)))),
            None => Some(Err(io::ErrorKind::TimedOut.into())),
        })
    }
}

impl Drop for Paced {
    fn drop(&mut self) {
        self.unsent.take();
        self.timer.abort();
    }
}

pub fn hold_until_sent(request: &HttpRequest, room: ReplyRoom) {
    if !room.is_empty() {
        request.extensions_mut().insert(room);
    }
}

pub fn pace(response: ServiceResponse) -> ServiceResponse {
    let room = response.request().extensions_mut().remove::<ReplyRoom>();
    let Some(mut room) = room else { return response };
    response.map_body(|_, body| match body.try_into_bytes() {
        Ok(bytes) if bytes.len() > SLICE => {
            room.resize(bytes.len());
            let (length, unsent) = (bytes.len() as u64, Rc::new(RefCell::new(Some((bytes, room)))));
            let late = unsent.clone();
            let timer = spawn(async move {
                sleep(TIME_TO_READ).await;
                late.take();
            });
            BoxBody::new(Paced { length, unsent, timer, has_given_way: false })
        }
        Ok(bytes) => BoxBody::new(bytes),
        Err(body) => body,
    })
}
