//! AWS's errors. The shared code speaks SQS's, and `sns::translate` puts those in SNS's terms.

use std::borrow::Cow;

use actix_web::http::StatusCode;
use usher_domain::{Error, ErrorKind};

use crate::http::public_detail;

pub type AwsResult<T> = Result<T, Fault>;

macro_rules! codes {
    ($($name:ident: $status:literal, $query:literal, $json:literal;)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Code {
            $($name,)+
        }

        impl Code {
            fn row(self) -> (u16, &'static str, &'static str) {
                match self {
                    $(Self::$name => ($status, $query, $json),)+
                }
            }
        }
    };
}

// The status, the code in the Query protocol, and the type in the JSON protocol.
codes! {
    QueueDoesNotExist: 400, "AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist";
    QueueNameExists: 400, "QueueAlreadyExists", "QueueNameExists";
    InvalidParameterValue: 400, "InvalidParameterValue", "InvalidParameterValueException";
    MissingParameter: 400, "MissingParameter", "MissingRequiredParameterException";
    EmptyBatch: 400, "AWS.SimpleQueueService.EmptyBatchRequest", "EmptyBatchRequest";
    TooManyEntries: 400, "AWS.SimpleQueueService.TooManyEntriesInBatchRequest", "TooManyEntriesInBatchRequest";
    IdsNotDistinct: 400, "AWS.SimpleQueueService.BatchEntryIdsNotDistinct", "BatchEntryIdsNotDistinct";
    InvalidEntryId: 400, "AWS.SimpleQueueService.InvalidBatchEntryId", "InvalidBatchEntryId";
    BatchTooLong: 400, "AWS.SimpleQueueService.BatchRequestTooLong", "BatchRequestTooLong";
    InvalidAttributeName: 400, "InvalidAttributeName", "InvalidAttributeName";
    InvalidAttributeValue: 400, "InvalidAttributeValue", "InvalidAttributeValue";
    InvalidMessageContents: 400, "InvalidMessageContents", "InvalidMessageContents";
    InvalidAction: 400, "InvalidAction", "InvalidAction";
    IncompleteSignature: 400, "IncompleteSignature", "IncompleteSignatureException";
    OverLimit: 403, "OverLimit", "OverLimit";
    RequestThrottled: 403, "RequestThrottled", "RequestThrottled";
    AccessDenied: 403, "AccessDenied", "AccessDeniedException";
    SignatureDoesNotMatch: 403, "SignatureDoesNotMatch", "InvalidSignatureException";
    InvalidClientTokenId: 403, "InvalidClientTokenId", "UnrecognizedClientException";
    MissingToken: 403, "MissingAuthenticationToken", "MissingAuthenticationTokenException";
    ReceiptHandleIsInvalid: 404, "ReceiptHandleIsInvalid", "ReceiptHandleIsInvalid";
    InvalidAddress: 404, "InvalidAddress", "InvalidAddress";
    ResourceNotFound: 404, "ResourceNotFoundException", "ResourceNotFoundException";
    UnknownOperation: 404, "UnknownOperationException", "UnknownOperationException";
    InternalFailure: 500, "InternalFailure", "InternalFailure";
    ServiceUnavailable: 503, "ServiceUnavailable", "ServiceUnavailable";

    // SNS has only the Query protocol.
    InvalidParameter: 400, "InvalidParameter", "";
    ParameterValueInvalid: 400, "ParameterValueInvalid", "";
    ValidationError: 400, "ValidationError", "";
    SnsEmptyBatch: 400, "EmptyBatchRequest", "";
    SnsTooManyEntries: 400, "TooManyEntriesInBatchRequest", "";
    SnsIdsNotDistinct: 400, "BatchEntryIdsNotDistinct", "";
    SnsInvalidEntryId: 400, "InvalidBatchEntryId", "";
    SnsBatchTooLong: 400, "BatchRequestTooLong", "";
    TagLimitExceeded: 400, "TagLimitExceeded", "";
    AuthorizationError: 403, "AuthorizationError", "";
    TopicLimitExceeded: 403, "TopicLimitExceeded", "";
    SubscriptionLimitExceeded: 403, "SubscriptionLimitExceeded", "";
    NotFound: 404, "NotFound", "";
    SnsResourceNotFound: 404, "ResourceNotFound", "";
    Throttling: 429, "Throttling", "";
    InternalError: 500, "InternalError", "";
}

impl Code {
    pub fn status(self) -> StatusCode {
        StatusCode::from_u16(self.row().0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn query_code(self) -> &'static str {
        self.row().1
    }

    pub fn json_type(self) -> &'static str {
        self.row().2
    }

    pub fn is_senders(self) -> bool {
        self.status().is_client_error()
    }

    pub fn because(self, message: impl Into<Cow<'static, str>>) -> Fault {
        Fault { code: self, cause: Error::invalid(message) }
    }
}

#[derive(Debug)]
pub struct Fault {
    pub code: Code,
    pub cause: Error,
}

impl Fault {
    pub fn invalid(message: impl Into<Cow<'static, str>>) -> Self {
        Code::InvalidParameterValue.because(message)
    }

    pub fn missing(parameter: &str) -> Self {
        Code::MissingParameter
            .because(format!("The request must contain the parameter {parameter}."))
    }

    pub fn no_action() -> Self {
        Code::UnknownOperation.because("the request names no action")
    }

    /// The same fault, in other words.
    pub fn saying(self, message: String) -> Self {
        Self { cause: self.cause.kind.because(message), ..self }
    }

    pub fn message(&self) -> Cow<'static, str> {
        public_detail(self.cause.clone())
    }
}

impl From<Error> for Fault {
    fn from(cause: Error) -> Self {
        use ErrorKind as K;
        let code = match cause.kind {
            K::QueueNotFound => Code::QueueDoesNotExist,
            K::QueueExists => Code::QueueNameExists,
            K::InvalidReceipt => Code::ReceiptHandleIsInvalid,
            K::MoveTaskNotFound => Code::ResourceNotFound,
            K::LimitReached => Code::OverLimit,
            K::RateLimited | K::QuotaExceeded => Code::RequestThrottled,
            K::MissingScope | K::TlsRequired => Code::AccessDenied,
            K::Unauthorized | K::TenantInactive | K::TenantNotFound => Code::InvalidClientTokenId,
            K::Unavailable | K::StoreFull | K::SpillUnavailable | K::Overloaded => {
                Code::ServiceUnavailable
            }
            K::Internal => Code::InternalFailure,
            _ => Code::InvalidParameterValue,
        };
        Self { code, cause }
    }
}
