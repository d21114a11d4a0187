//! A running relay: its identity, listeners and background tasks, started and stopped together.

mod acme;
mod address;
mod cluster;
pub(crate) mod hub;
mod identity;
pub(crate) mod metrics;
mod pushes;

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use belfry_sync_proto::{Link, Pin, RelayAddress, Token};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use tokio::{sync::Notify, task::JoinSet};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::identity::{back_up, open_store, restore, rotate_signup, signup_link};
use self::{acme::Acme, address::Addresses, hub::Hub, identity::Identity, metrics::Metrics};
use crate::{
    Config, StoreError,
    listen::{self, Certificates, Gate, Quic, Sockets},
    session::{Policy, Relay},
};

/// Dropping it stops the relay abruptly, which loses nothing. [`Server::stop`] also tells the devices.
pub struct Server {
    shared: Arc<Shared>,
    addresses: Addresses,
    local_addr: SocketAddr,
    metrics_addr: Option<SocketAddr>,
    endpoint: quinn::Endpoint,
    tasks: JoinSet<()>,
    _lock: Option<File>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("port {} is in use; stop what is using it, or choose another with --listen", .0.port())]
    PortTaken(SocketAddr),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("another relay is using {}; stop it, or give this one a folder of its own with --data", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("no relay has run in {}; give the --data or --config that `belfry relay serve` has", .0.display())]
    NeverRan(PathBuf),
    #[error("{} is damaged; restore it from a backup", .0.display())]
    DamagedIdentity(PathBuf),
    #[error("{0}")]
    Config(String),
    #[error(transparent)]
    Push(#[from] belfry_push::ConfigError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What the listeners, sessions and background tasks of one server share.
pub(crate) struct Shared {
    pub(crate) relay: Relay,
    pub(crate) hub: Hub,
    pub(crate) gate: Gate,
    pub(crate) metrics: Metrics,
    pub(crate) push_work: Arc<Notify>,
    pub(crate) stopping: CancellationToken,
    /// Cancelled to end the sessions that there are, and then replaced. Stopping cancels it too.
    pub(crate) eviction: Mutex<CancellationToken>,
    pub(crate) connections: TaskTracker,
}

impl Server {
    pub async fn start(config: Config) -> Result<Self, StartError> {
        let mut addresses = Addresses::new(&config)?;
        let lock = identity::claim_folder(&config)?;
        let sockets = Sockets::bind(config.listen())?;
        let local_addr = sockets.local_addr;
        let metrics_listener = config.metrics_listen.map(listen::bind_tcp).transpose()?;
        let metrics_addr = metrics_listener.as_ref().and_then(|listener| listener.local_addr().ok());
        let store = identity::create_store(&config).await?;
        let identity = Identity::load(&config, &store).await?;
        addresses.bound(local_addr, identity.pin);
        identity::record_address(&config, &addresses.advertised())?;

        let certificates = Arc::new(Certificates::new(identity.certificate, addresses.trusted_names()));
        let mut acme = None;
        if let Some(files) = &config.tls {
            certificates.load_files(files)?;
        } else if config.domain.is_some() {
            acme = Some(
                Acme::new(&config.acme, addresses.own_names(), store.clone(), certificates.clone()).await?,
            );
        }
        let (vapid_key, public_url) = (identity.vapid_key, addresses.public_url());
        let host = belfry_push::Host { vapid_key, public_url, embedded: config.embedded.is_some() };
        let sender = belfry_push::Sender::new(&config.push, host)?;
        let policy = Policy {
            web_push_key: Some(sender.web_push_key()),
            embedded: config.embedded,
            max_accounts: config.limits.accounts,
            quota_bytes: config.limits.quota_bytes,
            checkpoint_floor_bytes: config.limits.checkpoint_floor_bytes,
            holds_pushes: !config.may_sleep,
            ..Policy::new(addresses.names(), identity.signup)
        };
        let shared = Shared::new(Relay::start(store, policy, now(), &mut rand::make_rng::<StdRng>()).await?);

        let quic = Quic::new(sockets.udp, certificates.clone(), &identity.reset_key)
            .map_err(|error| StartError::Listen(local_addr, error))?;
        let (endpoint, mut tasks) = (quic.endpoint.clone(), JoinSet::new());
        tasks.spawn(quic.serve(shared.clone()));
        tasks.spawn(listen::serve_https(shared.clone(), sockets.tcp, certificates.clone(), config.clone()));
        tasks.spawn(belfry_push::work(pushes::Queue(shared.clone()), sender, shared.push_work.clone()));
        if let Some(listener) = metrics_listener {
            tasks.spawn(listen::serve_metrics(shared.clone(), listener));
        }
        if let Some(files) = config.tls {
            tasks.spawn(certificates.follow_files(files));
        }
        if let Some(acme) = acme {
            tasks.spawn(acme.maintain());
        }
        // An embedded relay is alone with its database, and must not wake an idle machine.
        if config.embedded.is_none() || shared.relay.store.is_shared() {
            tasks.spawn(cluster::follow(shared.clone()));
        }
        tracing::info!(listen = %local_addr, address = %addresses.advertised(), "the relay is listening");
        Ok(Self { shared, addresses, local_addr, metrics_addr, endpoint, tasks, _lock: lock })
    }

    /// Where other devices reach the relay. It follows this machine's addresses, so ask again for each link.
    pub fn address(&self) -> RelayAddress {
        self.addresses.advertised()
    }

    /// Where this machine reaches the relay, whatever its network is doing.
    pub fn local_address(&self) -> RelayAddress {
        let mut socket = self.local_addr;
        if socket.ip().is_unspecified() {
            socket.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        RelayAddress { hosts: vec![socket.to_string()], pin: Some(self.pin()) }
    }

    /// Of the self-signed certificate, which is served to every client that does not ask for a trusted name.
    pub fn pin(&self) -> Pin {
        self.addresses.pin
    }

    /// As it was at the start.
    pub fn signup(&self) -> Token {
        self.shared.relay.policy.signup
    }

    pub fn signup_link(&self) -> Link {
        Link::Signup { relay: self.address(), token: self.signup() }
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    pub fn metrics_addr(&self) -> Option<SocketAddr> {
        self.metrics_addr
    }

    /// Takes no more connections, lets each session finish its write, and tells its device to come back.
    pub async fn stop(mut self) {
        self.shared.stopping.cancel();
        self.shared.connections.close();
        let _ = tokio::time::timeout(STOP_PATIENCE, self.shared.connections.wait()).await;
        self.tasks.shutdown().await;
        self.endpoint.close(0u8.into(), b"");
        let _ = tokio::time::timeout(CLOSE_PATIENCE, self.endpoint.wait_idle()).await;
        tracing::info!("the relay has stopped");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopping.cancel();
        self.endpoint.close(0u8.into(), b"");
    }
}

impl Shared {
    fn new(relay: Relay) -> Arc<Self> {
        let stopping = CancellationToken::new();
        Arc::new(Self {
            hub: Hub::new(relay.store.is_shared()),
            relay,
            gate: Gate::default(),
            metrics: Metrics::default(),
            push_work: Arc::default(),
            eviction: Mutex::new(stopping.child_token()),
            stopping,
            connections: TaskTracker::new(),
        })
    }
}

/// In Unix milliseconds.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// Within the ten seconds that Docker allows before it kills.
const STOP_PATIENCE: Duration = Duration::from_secs(8);
/// Time to send QUIC's last packets. Waiting for their answers would only hold up a restart.
const CLOSE_PATIENCE: Duration = Duration::from_millis(20);
