//! What all routes share: reading input, writing errors, and the request log.

mod input;
mod middleware;
mod problem;

pub use input::{Body, Query, parse_json, path_parameter, read_bytes};
pub use middleware::{Quiet, RequestId, around_request};
pub use problem::{ApiError, ApiResult, Problem, no_such_route, public_detail};
