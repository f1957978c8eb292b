//! Refuses a store that cannot be shown to keep what the server acknowledges.

use std::collections::HashMap;

use super::{
    endpoint::Endpoint,
    info::Info,
    link::Link,
    outage::{Cause, Outage, is_rejection},
};

const OLDEST_MAJOR_VERSION: u32 = 7;
/// What `strict` needs, and `INFO` does not show.
const SYNC_SETTINGS: [(&str, &str); 2] =
    [("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
const WEAKER_PROMISES: &str = "USHER_DURABILITY=replicated acknowledges a write once the store's \
     replicas have it, whatever its disks do, and USHER_DURABILITY=relaxed accepts the risk.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// A write is acknowledged after an fsync, and once any replicas have it.
    Strict,
    /// A write is acknowledged once the replicas have it, whatever the store's persistence.
    Replicated,
    /// A write is acknowledged after the store's reply.
    Relaxed,
}

/// The checks of one address. They are repeated, since a store can be reconfigured at any time.
pub struct Checks {
    durability: Durability,
    expects_cluster: bool,
    /// The embedded store has its log on from the start.
    is_embedded: bool,
    /// The process whose append-only file is known to be complete.
    logging_process: Option<String>,
    has_checked_coverage: bool,
}

impl Checks {
    pub fn new(durability: Durability, endpoint: &Endpoint) -> Self {
        Self {
            durability,
            expects_cluster: endpoint.is_cluster(),
            is_embedded: endpoint.headroom.is_some(),
            logging_process: None,
            has_checked_coverage: false,
        }
    }

    pub async fn run(&mut self, link: &Link, info: &Info) -> Result<(), Outage> {
        // Its other fields mean nothing yet: `aof_enabled`, for one, reads 0.
        if info.flag("loading") {
            return Err(
                Cause::Loading.because(format!("{}% done", info.get("loading_loaded_perc")))
            );
        }
        self.check_kind(info).map_err(|reason| Cause::Unfit.because(reason))?;
        if !info.is_primary() {
            return Err(Cause::NotPrimary.because(
                "it is not a primary; point USHER_REDIS_URL at the primary, or use redis-sentinel://",
            ));
        }
        if self.durability == Durability::Strict && !self.is_embedded {
            self.check_log(info)?;
        }
        self.check_settings(link, info).await?;
        if self.expects_cluster {
            self.check_cluster(link).await?;
        }
        Ok(())
    }

    fn check_kind(&self, info: &Info) -> Result<(), String> {
        let version = info.get("redis_version");
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        if major.is_none_or(|major| major < OLDEST_MAJOR_VERSION) {
            return Err(format!(
                "it is Redis {version}, and Usher needs Redis 7.0 or later, or Valkey"
            ));
        }
        if info.flag("cluster_enabled") && !self.expects_cluster {
            return Err(
                "it is a Cluster node, so USHER_REDIS_URL must begin with redis-cluster://".into(),
            );
        }
        Ok(())
    }

    /// Until the first rewrite after `appendonly yes` ends, writes go to a temporary file, which a
    /// restart ignores. `INFO` shows that rewrite as it does any other, so one counts as the first
    /// unless this process has been seen with its log on and at rest.
    fn check_log(&mut self, info: &Info) -> Result<(), Outage> {
        let process = info.get("run_id");
        if !info.flag("aof_enabled") {
            self.logging_process = None;
        } else if !info.is_rewriting() {
            self.logging_process = Some(process.to_owned());
        } else if self.logging_process.as_deref() != Some(process) {
            return Err(
                Cause::FirstRewrite.because("a crash before the rewrite ends could lose writes")
            );
        }
        Ok(())
    }

    async fn check_settings(&self, link: &Link, info: &Info) -> Result<(), Outage> {
        let mut fixes = Vec::new();
        // The `volatile-*` policies evict only keys that expire, and none of Usher's does.
        let policy = info.get("maxmemory_policy");
        let evicts = policy != "noeviction" && !policy.starts_with("volatile-");
        if evicts {
            fixes.push(("maxmemory-policy", "noeviction"));
        }
        if self.durability == Durability::Strict {
            let Some(settings) = read_settings(link, &SYNC_SETTINGS.map(|(name, _)| name)).await?
            else {
                return Err(Cause::Unfit.because(format!(
                    "it does not allow CONFIG GET, so it cannot be shown to sync each write to disk, \
                     as USHER_DURABILITY=strict requires. If the store is your own, let Usher's user \
                     read its settings (`+config|get` in the ACL). Otherwise, {WEAKER_PROMISES}"
                )));
            };
            if !info.flag("aof_enabled") {
                fixes.push(("appendonly", "yes"));
            }
            let is_unmet =
                |(name, needed): &(&str, &str)| settings.get(*name).is_none_or(|is| is != needed);
            fixes.extend(SYNC_SETTINGS.into_iter().filter(is_unmet));
        }
        if fixes.is_empty() {
            return Ok(());
        }

        let (advice, command) = match allows_config_set(link).await {
            true => ("Run these on it, and put the same in its configuration file", "CONFIG SET "),
            false => ("Give it these settings, in its configuration or through its provider", ""),
        };
        let mut reason = format!("it could lose acknowledged messages. {advice}:\n");
        reason.extend(fixes.iter().map(|(name, value)| format!("\n  {command}{name} {value}")));
        if !evicts {
            reason += &format!("\n\nOtherwise, {WEAKER_PROMISES}");
        }
        Err(Cause::Unfit.because(reason))
    }

    async fn check_cluster(&mut self, link: &Link) -> Result<(), Outage> {
        const COVERAGE: &str = "cluster-require-full-coverage";
        if !self.has_checked_coverage {
            let settings = read_settings(link, &[COVERAGE]).await?.unwrap_or_default();
            if settings.get(COVERAGE).is_some_and(|value| value == "yes") {
                tracing::warn!(
                    "a node of the store has `{COVERAGE} yes`, so the loss of any one shard stops \
                     every queue; set it to `no` on every node"
                );
            }
            self.has_checked_coverage = true;
        }
        match Info::parse(link.ask("CLUSTER", &["INFO"]).await?)?.get("cluster_state") {
            "fail" => Err(Cause::ClusterDown.because(format!(
                "it is cut off from most primaries, or a shard is lost under `{COVERAGE} yes`"
            ))),
            _ => Ok(()),
        }
    }
}

/// `None` if the store blocks `CONFIG GET`.
async fn read_settings(
    link: &Link,
    names: &[&str],
) -> Result<Option<HashMap<String, String>>, Outage> {
    match link.ask("CONFIG", &[&["GET"], names].concat()).await {
        Ok(reply) => Ok(Some(reply.text_map()?)),
        Err(error) if is_rejection(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Only a store that would run the command goes on to find that there is no such setting.
async fn allows_config_set(link: &Link) -> bool {
    let outcome = link.ask("CONFIG", &["SET", "no-such-setting", ""]).await;
    outcome.is_err_and(|error| error.details().starts_with("ERR Unknown option"))
}
