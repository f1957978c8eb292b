//! What all routes share: reading input, writing errors, and the request log.

mod budget;
mod input;
mod listing;
mod middleware;
mod peer;
mod problem;

pub use budget::{Budget, FREE_BYTES};
pub use input::{Body, Query, declared_length, parse_json, path_parameter, read_bytes};
pub use listing::ListQuery;
pub use middleware::{Quiet, RequestId, around_request};
pub use peer::Peer;
pub use problem::{ApiError, ApiResult, Problem, no_such_route, public_detail};
