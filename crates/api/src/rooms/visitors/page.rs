//! What a visitor is shown: the page, or the same as JSON.

use std::sync::{Arc, LazyLock};

use actix_web::{
    HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError,
    http::{
        StatusCode,
        header::{self, ContentType},
    },
};
use askama::Template;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use sha2::{Digest, Sha256};
use usher_domain::{
    Error, ErrorKind,
    rooms::{Mode, RoomSettings, Standing, VisitorState},
};
use usher_storage::rooms::Visit;
use utoipa::ToSchema;

use super::{
    private, wants_json,
    words::{Notice, Words},
};
use crate::{
    http::{ApiError, public_detail},
    rooms::cookies::SetCookie,
};

// Both are inlined, so the page is one request, and is whole even while the server restarts.
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const DEFAULT_COLOR: &str = "#0f766e";
const RETRY_SECONDS: u32 = 10;

static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'unsafe-inline'; \
         connect-src 'self'; img-src data:; base-uri 'none'"
    )
});

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = VisitorStatus)]
pub struct Status {
    #[serde(flatten)]
    standing: Standing,
    /// From 0 to 100.
    progress_percent: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    opens_in_seconds: Option<u64>,
    /// Where to go, once admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_url: Option<String>,
    /// In place of `redirectUrl`, for a visitor who has a form to send again.
    #[serde(skip_serializing_if = "Option::is_none")]
    back_url: Option<String>,
    /// The page's accent.
    color: String,
    text: Text,
}

/// Why an earlier place was lost.
#[derive(Clone, Copy)]
pub enum Alert {
    Absent,
    Reset,
}

/// The page's words, in the caller's language. An empty one is not shown.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = VisitorText)]
struct Text {
    /// The room's `title` and `message`, as they are now.
    title: String,
    message: String,
    heading: &'static str,
    /// What `figure` is.
    label: &'static str,
    /// The place, or the time until the opening.
    figure: String,
    wait: String,
    note: String,
    /// Set once when an earlier place was lost, and while a form remains to be sent again.
    alert: &'static str,
}

impl Status {
    pub fn new(visit: &Visit, first_rank: i64, alert: Option<Alert>, audience: &Audience) -> Self {
        let (standing, words) = (visit.standing, audience.words);
        let opens_in = visit.opens_in.as_millis().div_ceil(1000) as u64;
        let (mut text, progress_percent) = match standing.state {
            VisitorState::Admitted => (audience.text(&words.admitted), 100),
            VisitorState::Early => (
                Text {
                    label: words.opens_in,
                    figure: words.countdown(opens_in),
                    ..audience.text(&words.early)
                },
                0,
            ),
            VisitorState::Waiting | VisitorState::Unknown => {
                let wait = match visit.settings.mode {
                    Mode::Paused => words.paused.to_owned(),
                    Mode::Queue | Mode::Open => words.wait(standing.estimated_wait_seconds),
                };
                let figure = with_commas(standing.rank);
                let progress = 100 * (first_rank - standing.rank + 1) / (first_rank + 1);
                (
                    Text { label: words.place, figure, wait, ..audience.text(&words.waiting) },
                    progress.clamp(0, 100),
                )
            }
        };
        text.alert = alert.map_or("", |alert| match alert {
            Alert::Absent => words.lost_place,
            Alert::Reset => words.was_reset,
        });
        let opens_in_seconds = (standing.state == VisitorState::Early).then_some(opens_in);
        let color = audience.color().to_owned();
        Self {
            standing,
            progress_percent,
            opens_in_seconds,
            redirect_url: None,
            back_url: None,
            color,
            text,
        }
    }

    /// To be led on in silence, the visitor would think that the site had it.
    pub fn tell_of_unsent_request(&mut self, audience: &Audience) {
        self.text.alert = audience.words.unsent;
        let [later, now] = audience.words.send_again;
        self.text.note =
            if self.standing.state == VisitorState::Admitted { now } else { later }.to_owned();
        self.back_url = self.redirect_url.take();
    }
}

fn with_commas(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    words: &'a Words,
    color: &'a str,
    /// The page's own query string.
    query: &'a str,
    back_url: Option<&'a str>,
    text: &'a Text,
    progress_percent: Option<i64>,
    opens_in_seconds: Option<u64>,
    /// 0 for a page that will not change.
    poll_after_seconds: u32,
    style: &'static str,
    script: &'static str,
}

/// Who is asking, and in which room's colours to answer.
pub struct Audience {
    request: HttpRequest,
    wants_json: bool,
    words: &'static Words,
    settings: Option<Arc<RoomSettings>>,
    /// Then even an error's page keeps polling, so that the operator's mistake costs no place.
    pub has_place: bool,
}

impl Audience {
    pub fn of(request: &HttpRequest) -> Self {
        Self {
            request: request.clone(),
            wants_json: wants_json(request),
            words: Words::for_request(request),
            settings: None,
            has_place: false,
        }
    }

    pub fn dress(&mut self, settings: Arc<RoomSettings>) {
        self.settings = Some(settings);
    }

    pub fn show(&self, mut response: HttpResponseBuilder, status: &Status) -> HttpResponse {
        if self.wants_json {
            return response.json(status);
        }
        if let Some(url) = &status.redirect_url {
            return response
                .status(StatusCode::FOUND)
                .insert_header((header::LOCATION, url.as_str()))
                .finish();
        }
        let page = Page {
            progress_percent: (status.standing.state == VisitorState::Waiting)
                .then_some(status.progress_percent),
            opens_in_seconds: status.opens_in_seconds,
            back_url: status.back_url.as_deref(),
            ..self.page(&status.text, status.standing.poll_after_seconds)
        };
        send(response, &page)
    }

    pub fn refuse(&self, error: Error) -> HttpResponse {
        let words = self.words;
        let text = match error.kind {
            ErrorKind::RoomFull | ErrorKind::RateLimited | ErrorKind::StoreFull => {
                self.text(&words.full)
            }
            _ if may_pass(&error) => self.text(&words.unavailable),
            ErrorKind::InvalidLink => self.text(&words.expired_link),
            // The site's operator is the one who will need to know why, and errors speak only English.
            _ if words.language == "en" => Text {
                wait: public_detail(error.clone()).into_owned(),
                ..self.text(&words.wrong_address)
            },
            _ => self.text(&words.wrong_address),
        };
        self.explain(error, &text, None)
    }

    /// The cookie is offered again, for a browser that came to this URL from a bookmark.
    pub fn ask_for_cookies(&self, cookie: SetCookie) -> HttpResponse {
        let error = Error::invalid("cookies must be kept and sent back, to hold a place in line");
        self.explain(error, &self.text(&self.words.needs_cookies), Some(cookie))
    }

    fn explain(&self, error: Error, text: &Text, cookie: Option<SetCookie>) -> HttpResponse {
        let keeps_trying = may_pass(&error) || cookie.is_some() || self.has_place;
        let problem = ApiError(error.clone());
        let mut response = private(problem.status_code());
        if error.kind.is_transient() {
            response.insert_header((header::RETRY_AFTER, RETRY_SECONDS));
        }
        cookie.map(|cookie| response.append_header(cookie));
        if self.wants_json {
            return problem.finish(response);
        }
        // For the request log.
        response.extensions_mut().insert(error);
        send(response, &self.page(text, if keeps_trying { RETRY_SECONDS } else { 0 }))
    }

    fn text(&self, notice: &Notice) -> Text {
        let settings = self.settings.as_deref();
        let title = settings.and_then(|settings| settings.title.as_ref());
        let message = settings.and_then(|settings| settings.message.as_ref());
        Text {
            title: title.map_or(self.words.title, |title| title.as_str()).to_owned(),
            message: message.map_or("", |message| message.as_str()).to_owned(),
            heading: notice.heading,
            note: notice.note.to_owned(),
            ..Text::default()
        }
    }

    fn color(&self) -> &str {
        let color = self.settings.as_ref().and_then(|settings| settings.color.as_ref());
        color.map_or(DEFAULT_COLOR, |color| color.as_str())
    }

    fn page<'a>(&'a self, text: &'a Text, poll_after_seconds: u32) -> Page<'a> {
        Page {
            words: self.words,
            color: self.color(),
            query: self.request.query_string(),
            back_url: None,
            text,
            progress_percent: None,
            opens_in_seconds: None,
            poll_after_seconds,
            style: STYLE,
            script: SCRIPT,
        }
    }
}

/// A room may be made a moment after its gate goes up, or made again.
fn may_pass(error: &Error) -> bool {
    error.kind.is_transient() || error.kind == ErrorKind::RoomNotFound
}

fn send(mut response: HttpResponseBuilder, page: &Page<'_>) -> HttpResponse {
    match page.render() {
        Ok(html) => response
            .content_type(ContentType::html())
            .insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_POLICY.as_str()))
            .body(html),
        Err(error) => ApiError(Error::internal(error.to_string())).error_response(),
    }
}
