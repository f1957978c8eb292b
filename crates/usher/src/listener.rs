//! The HTTP listener, with or without TLS.

use std::{net::TcpListener, num::NonZero, path::Path, time::Duration};

use actix_http::HttpService;
use actix_server::Server;
use actix_service::{IntoServiceFactory, ServiceFactoryExt, map_config};
use actix_web::{dev::AppConfig, web::Data};
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client that is still uploading gets to read an early refusal.
const LINGER: Duration = Duration::from_secs(1);
const SHUTDOWN_SECONDS: u64 = 20;
const CONNECTION_BACKLOG: i32 = 4096;

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<ServerConfig>,
}

impl Listener {
    pub fn bind(address: &str, tls: Option<(&Path, &Path)>) -> Result<Self> {
        raise_open_file_limit();
        let tls = tls.map(|(certificates, key)| load_tls(certificates, key)).transpose()?;
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address} (USHER_LISTEN)"))?;
        rustix::net::listen(&socket, CONNECTION_BACKLOG)?;
        // Connections inherit this. It drops a client that stops reading its reply.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&socket, 30_000)?;
        Ok(Self { socket, tls })
    }

    /// This is actix-web's own server less HTTP/2, which it would offer over TLS, and on which a
    /// long poll is not told that its client has gone.
    pub fn serve(
        self,
        state: Data<usher_api::State>,
        workers: Option<NonZero<usize>>,
        keep_alive: Duration,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<Server> {
        let mut server = Server::build().shutdown_timeout(SHUTDOWN_SECONDS).shutdown_signal(stop);
        if let Some(workers) = workers {
            server = server.workers(workers.get());
        }
        let (address, is_secure) = (self.socket.local_addr()?, self.tls.is_some());
        let draining = server.graceful_shutdown_signal();
        // A macro, because the service's type depends on the stream and cannot be named.
        macro_rules! http {
            () => {{
                let draining = draining.clone();
                let app = usher_api::app(state.clone())
                    .into_factory()
                    .map_err(|error| error.error_response());
                HttpService::build()
                    .graceful_shutdown_signal(move || {
                        let draining = draining.clone();
                        async move { draining.notified().await }
                    })
                    // Otherwise a long poll would outlive its client, and lease messages to nobody.
                    .h1_allow_half_closed(false)
                    .keep_alive(keep_alive)
                    .client_request_timeout(HEADER_TIMEOUT)
                    .client_disconnect_timeout(LINGER)
                    .h1(map_config(app, move |()| AppConfig::new(address).with_secure(is_secure)))
            }};
        }
        rustix::net::sockopt::set_tcp_nodelay(&self.socket, true)?;
        let server = match self.tls {
            None => server.listen("http", self.socket, move || http!().tcp()),
            Some(tls) => {
                server.listen("https", self.socket, move || http!().rustls_0_23(tls.clone()))
            }
        };
        Ok(server?.run())
    }
}

fn load_tls(certificates: &Path, key: &Path) -> Result<ServerConfig> {
    let chain = CertificateDer::pem_file_iter(certificates)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.with_context(|| format!("USHER_TLS_CERT: {}", certificates.display()))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("USHER_TLS_KEY: {}", key.display()))?;
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, key);
    config.context("USHER_TLS_CERT and USHER_TLS_KEY must be a certificate and its key, in PEM")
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
