//! What ties a message to the trace of the request that sent it.

use super::is_sqs_char;
use crate::{limits::sqs::DOCUMENT_BYTES, values::checked_text};

const LONGEST_TRACE_PARENT: usize = 256;

checked_text! {
    /// As in W3C Trace Context.
    #[schema(examples("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"))]
    TraceParent,
    "must be a W3C traceparent: 2, 32, 16 and 2 hex digits, joined by '-'",
    is_trace_parent
}

/// A version after the first may add fields.
fn is_trace_parent(text: &str) -> bool {
    let mut fields = text.splitn(5, '-');
    let is_hex =
        |field: &str, digits| field.len() == digits && field.bytes().all(|b| b.is_ascii_hexdigit());
    [2, 32, 16, 2]
        .into_iter()
        .all(|digits| fields.next().is_some_and(|field| is_hex(field, digits)))
        && fields.all(|rest| !text.starts_with("00") && rest.bytes().all(|b| b.is_ascii_graphic()))
        && text.len() <= LONGEST_TRACE_PARENT
}

checked_text! {
    /// SQS's `AWSTraceHeader`, which is for X-Ray.
    #[schema(max_length = 20480, examples("Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"))]
    AwsTraceHeader,
    "must be at most 20,480 bytes, with no control character",
    |text| text.len() <= DOCUMENT_BYTES && text.chars().all(is_sqs_char)
}
