//! Why the store cannot do what it is asked, in words for callers and for operators.

use std::fmt;

use tokio::time::Instant;
use usher_domain::{Error, ErrorKind};

use super::{Address, link::CUT_BY_CLUSTERDOWN};

const REFUSED_TRANSACTION: &str = "EXECABORT Transaction discarded because of: ";

macro_rules! causes {
    ($($name:ident: $label:literal, $words:literal;)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Cause {
            $($name,)+
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            /// Its name in metrics and logs.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$name => $label,)+
                }
            }

            /// Fit for any caller, so it names no address.
            pub fn words(self) -> &'static str {
                match self {
                    $(Self::$name => $words,)+
                }
            }
        }
    };
}

causes! {
    Starting: "starting", "the server is waiting for its store";
    Stopping: "stopping", "the server is stopping";
    Unreachable: "unreachable", "the store cannot be reached";
    Silent: "silent", "the store did not answer";
    Loading: "loading", "the store is loading its data";
    FirstRewrite: "first_rewrite", "the store is still writing its append-only file";
    Moving: "moving", "the store is failing over, or moving this data";
    NotPrimary: "not_primary", "the store's primary has become a replica";
    Restarting: "restarting", "the store keeps restarting";
    Unfit: "unfit", "the store's settings could lose messages";
    ClusterDown: "cluster_down", "the store's Cluster is down (CLUSTERDOWN)";
    Misconf: "misconf", "the store cannot save to its disk (MISCONF)";
    TooFewReplicas: "too_few_replicas", "the store has fewer replicas than it demands (NOREPLICAS)";
    Busy: "busy", "the store is busy with a long script (BUSY)";
    NoReplica: "no_replica", "the store's primary has no replica";
    ReplicaBehind: "replica_behind", "a replica that could be promoted is not keeping up";
    NoMajority: "no_majority", "the majority that elects the store's primary is out of reach";
    Rejected: "rejected", "the store rejected a command";
    MemoryFull: "memory_full", "the store's memory is full";
    DiskLow: "disk_low", "the store's disk is nearly full";
    DiskFull: "disk_full", "the store's disk is full";
}

#[derive(Debug, Clone)]
pub struct Outage {
    pub cause: Cause,
    /// For operators: which node, and what it said.
    pub detail: String,
    pub since: Instant,
}

impl Cause {
    pub fn because(self, detail: impl Into<String>) -> Outage {
        Outage { cause: self, detail: detail.into(), since: Instant::now() }
    }

    /// A store that is full still lets consumers drain it.
    pub fn refuses_only_growth(self) -> bool {
        matches!(self, Self::MemoryFull | Self::DiskLow)
    }

    /// Whether a call should wait, in case the trouble is over in a moment.
    pub(super) fn may_pass_soon(self) -> bool {
        !matches!(
            self,
            Self::Misconf | Self::MemoryFull | Self::DiskLow | Self::DiskFull | Self::Stopping
        )
    }

    /// The cause of an error with which a server turns a command away before running it.
    pub(super) fn of_refusal(error: &fred::error::Error) -> Option<Self> {
        Some(match code_of(error) {
            "MOVED" | "ASK" | "TRYAGAIN" | "READONLY" | "MASTERDOWN" => Self::Moving,
            "LOADING" => Self::Loading,
            "CLUSTERDOWN" => Self::ClusterDown,
            "MISCONF" => Self::Misconf,
            "NOREPLICAS" => Self::TooFewReplicas,
            "BUSY" => Self::Busy,
            "OOM" => Self::MemoryFull,
            _ => return None,
        })
    }
}

fn code_of(error: &fred::error::Error) -> &str {
    error.details().trim_start_matches(REFUSED_TRANSACTION).split(' ').next().unwrap_or_default()
}

/// Whether the server does not know the command, does not allow it, or failed in running it.
pub(super) fn is_rejection(error: &fred::error::Error) -> bool {
    matches!(code_of(error), "ERR" | "WRONGTYPE" | "NOPERM" | "CROSSSLOT")
}

impl From<fred::error::Error> for Outage {
    fn from(error: fred::error::Error) -> Self {
        let otherwise = match error.kind() {
            fred::error::ErrorKind::Timeout => Cause::Silent,
            fred::error::ErrorKind::Auth => Cause::Rejected,
            _ if is_rejection(&error) => Cause::Rejected,
            _ if error.details() == CUT_BY_CLUSTERDOWN => Cause::ClusterDown,
            _ => Cause::Unreachable,
        };
        // fred gives the system's errors in their `Debug` form.
        let message =
            error.details().split_once("message: \"").and_then(|(_, rest)| rest.split('"').next());
        Cause::of_refusal(&error).unwrap_or(otherwise).because(message.unwrap_or(error.details()))
    }
}

/// A reply that cannot be understood.
impl From<Error> for Outage {
    fn from(error: Error) -> Self {
        Cause::Rejected.because(error.detail)
    }
}

impl From<std::io::Error> for Outage {
    fn from(error: std::io::Error) -> Self {
        Cause::Unreachable.because(error.to_string())
    }
}

impl Outage {
    #[must_use]
    pub(crate) fn at(self, node: &Address) -> Self {
        if *node == Address::Only { self } else { self.about(node) }
    }

    #[must_use]
    pub(super) fn about(self, subject: impl fmt::Display) -> Self {
        Self { detail: format!("{subject}: {}", self.detail), ..self }
    }

    /// An outage keeps its start when its cause changes.
    #[must_use]
    pub(crate) fn continuing(self, earlier: Option<&Self>) -> Self {
        Self { since: earlier.map_or(self.since, |earlier| earlier.since), ..self }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause.words(), self.detail)
    }
}

/// How a call to the store failed.
#[derive(Debug)]
pub enum Failure {
    /// It surely did not run.
    Refused(Outage),
    /// It may have run.
    InDoubt(Outage),
    Overloaded,
}

impl From<fred::error::Error> for Failure {
    fn from(error: fred::error::Error) -> Self {
        match Cause::of_refusal(&error) {
            _ if *error.kind() == fred::error::ErrorKind::Backpressure => Self::Overloaded,
            Some(_) => Self::Refused(error.into()),
            None => Self::InDoubt(error.into()),
        }
    }
}

impl Failure {
    #[must_use]
    pub(super) fn at(self, node: &Address) -> Self {
        match self {
            Self::Refused(outage) => Self::Refused(outage.at(node)),
            Self::InDoubt(outage) => Self::InDoubt(outage.at(node)),
            Self::Overloaded => self,
        }
    }

    /// An error in a script is Usher's own, so it says which.
    #[must_use]
    pub(super) fn in_running(self, operation: &str) -> Self {
        match self {
            Self::InDoubt(outage) if outage.cause == Cause::Rejected => {
                Self::InDoubt(outage.about(operation))
            }
            _ => self,
        }
    }

    pub fn outage(self) -> Outage {
        match self {
            Self::Refused(outage) | Self::InDoubt(outage) => outage,
            Self::Overloaded => Cause::Silent.because("too many calls are waiting for it"),
        }
    }
}

pub fn memory_full() -> Error {
    ErrorKind::StoreFull.because(
        "the store's memory is full, so nothing was added; \
         receive and delete messages, or give the store more memory",
    )
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(Outage { cause: Cause::MemoryFull, .. }) => memory_full(),
            Failure::Refused(Outage { cause: Cause::DiskLow, .. }) => ErrorKind::StoreFull.because(
                "the store's disk is nearly full, so nothing was added; \
                 receive and delete messages, or give the store more disk",
            ),
            Failure::Refused(Outage { cause: Cause::DiskFull, .. }) => ErrorKind::StoreFull
                .because("the store's disk is full, so the call was turned away; free some of it"),
            // It does not say that nothing was done, since an earlier step of the call may have been.
            Failure::Refused(Outage { cause, .. }) => ErrorKind::Unavailable.because(format!(
                "{}, so the call was turned away; try again shortly",
                cause.words()
            )),
            Failure::InDoubt(Outage { cause: Cause::Rejected, detail, .. }) => {
                Self::internal(detail)
            }
            Failure::InDoubt(Outage { cause, .. }) => ErrorKind::Unavailable.because(format!(
                "{}, so the call may or may not have taken effect",
                cause.words()
            )),
            Failure::Overloaded => {
                ErrorKind::Overloaded.because("too many calls are waiting for the store")
            }
        }
    }
}

pub fn unanswered() -> Error {
    Failure::InDoubt(Cause::Silent.because("")).into()
}
