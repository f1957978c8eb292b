use serde::Deserialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The call was not made.
    #[error("{0}")]
    Invalid(String),
    /// The server answered, and the same call would get the same answer.
    #[error("{detail}")]
    Refused { status: u16, code: String, detail: String },
    /// The call may or may not have taken effect, and is worth repeating.
    #[error("{0}")]
    Unsure(String),
}

impl Error {
    /// Whether the server refused with this code, such as `queue_not_found`.
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |one| one.source());
        Self::Unsure(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Problem {
    pub status: u16,
    pub code: String,
    pub detail: String,
}

impl From<Problem> for Error {
    fn from(Problem { status, code, detail }: Problem) -> Self {
        match status {
            408 | 429 | 500.. => Self::Unsure(detail),
            _ => Self::Refused { status, code, detail },
        }
    }
}
