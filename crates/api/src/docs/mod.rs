//! `/openapi.json`, and `/docs`, which shows it with nothing from outside the binary.

mod spec;

use std::sync::{Arc, LazyLock};

use actix_web::{
    HttpRequest, HttpResponse,
    http::header::ContentType,
    web::{self, ServiceConfig},
};

use crate::http::{ApiResult, Quiet, no_such_route, static_page};

const CONTENT_POLICY: &str =
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'";

pub fn openapi_json() -> &'static str {
    static JSON: LazyLock<String> =
        LazyLock::new(|| spec::document().to_pretty_json().unwrap_or_default() + "\n");
    &JSON
}

pub fn routes(routes: &mut ServiceConfig) {
    routes
        .service(web::resource("/openapi.json").get(document))
        .service(web::resource("/docs").get(page))
        .service(web::resource("/docs/{file}").get(asset));
}

async fn document() -> HttpResponse {
    HttpResponse::Ok().content_type(ContentType::json()).body(openapi_json())
}

async fn page(request: HttpRequest) -> HttpResponse {
    static_page(&request, "docs", CONTENT_POLICY, include_str!("index.html"))
}

async fn asset(request: HttpRequest, file: web::Path<String>) -> ApiResult<HttpResponse> {
    Quiet::mark(&request);
    if *file == "start.js" {
        return Ok(HttpResponse::Ok()
            .content_type("text/javascript")
            .body(include_str!("start.js")));
    }
    let is_used = ["swagger-ui.css", "swagger-ui-bundle.js"].contains(&file.as_str());
    match is_used.then(|| utoipa_swagger_ui::serve(&file, Arc::default())) {
        Some(Ok(Some(asset))) => {
            let content_type = format!("{}; charset=utf-8", asset.content_type);
            Ok(HttpResponse::Ok().content_type(content_type).body(asset.bytes.into_owned()))
        }
        _ => no_such_route(request).await,
    }
}
