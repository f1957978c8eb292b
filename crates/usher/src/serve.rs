//! Starts the parts of the server in order, and stops them in the opposite order.

use std::{
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    time::Duration,
};

use actix_web::HttpServer;
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use usher_domain::limits::{MIB, PageLimit, PageOffset};
use usher_storage::{EmbeddedServer, Endpoint, Secret, Store};

use crate::{
    data_dir::{ADMIN_TOKEN_FILE, DataDir, SECRET_FILE},
    logging::{self, LogFormat},
    settings::{Settings, StoreSettings},
};

/// Longer than the idle timeout of common load balancers, so that they close first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const SHUTDOWN_SECONDS: u64 = 20;
const CONNECTION_BACKLOG: i32 = 4096;

/// What the server needs to reach its store, whichever kind that is.
struct Access {
    endpoint: Endpoint,
    secret: Secret,
    admin_token: String,
    /// Set when the token is in a file rather than in the settings.
    admin_token_file: Option<String>,
}

pub async fn serve(settings: Settings) -> Result<()> {
    logging::start(settings.log_format, settings.log_level);
    let stop = stop_on_signal()?;
    raise_open_file_limit();
    let listener = TcpListener::bind(&settings.listen)
        .with_context(|| format!("cannot listen on {} (USHER_LISTEN)", settings.listen))?;
    rustix::net::listen(&listener, CONNECTION_BACKLOG)?;

    match &settings.store {
        StoreSettings::Outside { endpoint, admin_token, secret } => {
            let access = Access {
                endpoint: Endpoint::clone(endpoint),
                secret: Secret::new(secret),
                admin_token: admin_token.clone(),
                admin_token_file: None,
            };
            run(&settings, access, listener, stop).await
        }
        StoreSettings::Embedded { data_dir, memory_mb, admin_token, secret } => {
            let data_dir = DataDir::lock(data_dir)?;
            let given_or_kept = |given: &Option<String>, file| {
                given.clone().map_or_else(|| data_dir.credential(file), Ok)
            };
            let token_file = data_dir.path(ADMIN_TOKEN_FILE).display().to_string();
            let admin_token_file = admin_token.is_none().then_some(token_file);
            let admin_token = given_or_kept(admin_token, ADMIN_TOKEN_FILE)?;
            let secret = Secret::new(&given_or_kept(secret, SECRET_FILE)?);

            let memory = u64::from(*memory_mb) * MIB as u64;
            let embedded = EmbeddedServer::start(&data_dir.path("store"), memory).await?;
            let endpoint = embedded.endpoint().clone();
            let access = Access { endpoint, secret, admin_token, admin_token_file };
            let outcome = run(&settings, access, listener, stop).await;
            embedded.stop().await;
            outcome
        }
    }
}

async fn run(
    settings: &Settings,
    access: Access,
    listener: TcpListener,
    stop: CancellationToken,
) -> Result<()> {
    let opening = Store::open(&access.endpoint, settings.durability, &access.secret);
    let Some(store) = stop.run_until_cancelled(opening).await.transpose()? else { return Ok(()) };
    let (_, tenant_count) = store.tenants(PageLimit::MIN, PageOffset::MIN).await?;
    let address = listener.local_addr()?;
    let config = usher_api::Config {
        admin_token: access.admin_token,
        secret: access.secret,
        public_url: settings.public_url.clone(),
        trusted_proxies: settings.trusted_proxies.clone(),
    };
    let state = usher_api::State::new(store.clone(), config);

    let draining = store.clone();
    let mut server = HttpServer::new(move || usher_api::app(state.clone()))
        // Otherwise a long poll would outlive its client, and lease messages to nobody.
        .h1_allow_half_closed(false)
        .keep_alive(KEEP_ALIVE)
        .tcp_nodelay(true)
        .shutdown_timeout(SHUTDOWN_SECONDS)
        .shutdown_signal(async move {
            stop.cancelled().await;
            tracing::info!("stopping");
            draining.begin_draining();
        });
    if let Some(workers) = settings.workers {
        server = server.workers(workers.get());
    }
    let server = server.listen(listener)?.run();
    let reaper = tokio::spawn(usher_reaper::run(store.clone()));

    tracing::info!(%address, "listening");
    if settings.log_format == LogFormat::Text {
        let greeting = greeting(address, access.admin_token_file.as_deref(), tenant_count == 0);
        let _ = io::stdout().write_all(greeting.as_bytes());
    }

    let outcome = server.await;
    store.begin_draining();
    reaper.await?;
    store.finish_writes().await;
    Ok(outcome?)
}

/// Each parked call holds a connection, and the usual limit is 1,024.
fn raise_open_file_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // macOS reports no maximum, but refuses more than this.
    let current = Some(maximum.unwrap_or(10_240));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

fn greeting(mut address: SocketAddr, token_file: Option<&str>, has_no_tenants: bool) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (kept_in, token) = match token_file {
        Some(path) => (path, format!("$(cat '{}')", path.replace('\'', r"'\''"))),
        None => ("the setting USHER_ADMIN_TOKEN", "$USHER_ADMIN_TOKEN".to_owned()),
    };
    let mut text = format!(
        "\nUsher is listening on http://{address}\n\
         The API is described at http://{address}/docs\n\
         The admin token is in {kept_in}\n\n"
    );
    if has_no_tenants {
        text += &format!(
            "Create the first tenant:\n\n  curl http://{address}/admin/tenants \
             -H \"Authorization: Bearer {token}\" -d '{{\"name\": \"my-team\"}}'\n\n"
        );
    }
    text
}
