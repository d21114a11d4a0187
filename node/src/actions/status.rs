//! How sync is going.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, Context, Result, devices, push};
use crate::{
    Name,
    engine::Transport,
    replica::WAITING,
    sync::{Errand, NO_RELAY, SET_ASIDE},
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub device_id: String,
    pub name: String,
    pub connected: bool,
    pub transport: Option<Transport>,
    /// Why it is not connected, and what to do about it.
    pub problem: Option<String>,
    /// Why the relay takes no more changes, while the account is full.
    pub no_room: Option<String>,
    /// Whether this machine has been put out of its account.
    pub removed: bool,
    /// The relay's addresses. Empty until the account has one.
    pub relay: Vec<String>,
    /// The hash that the relay's certificate is pinned by, if it is self-signed.
    pub relay_pin: Option<String>,
    /// Whether `belfry up` runs a relay on this machine.
    pub hosting: bool,
    /// Changes that the relay has not acknowledged.
    pub pending: u64,
    /// Changes that have come from the relay since the node started.
    pub received: u64,
    #[schemars(with = "Option<String>")]
    pub last_sync_at: Option<Timestamp>,
    /// Equal on machines that hold the same data.
    pub digest: String,
    pub socket: String,
    /// How far this machine's clock is ahead of the relay's.
    pub clock_skew_seconds: Option<i64>,
    /// The latest damaged changes that members sent, each with its cause.
    pub set_aside: Vec<String>,
    /// Documents that hold a change whose dependencies have not arrived.
    pub waiting: Vec<String>,
    /// Why a phone may be missing pushes, a line for each.
    pub warnings: Vec<String>,
}

/// Shows how this machine's sync is going.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Show {}

impl Action for Show {
    const NAME: &str = "status.show";
    const ACCESS: Access = Access::Everyone;
    type Output = Status;

    async fn run(self, cx: &mut Context<'_>) -> Result<Status> {
        let device_id = cx.me().to_string();
        let name = devices::name(cx, &device_id).await?;
        let set_aside = cx.local(SET_ASIDE).await?.unwrap_or_default();
        let waiting = cx.locals::<()>(WAITING).await?.into_iter().map(|(name, ())| name).collect();
        let warnings = push::warnings(cx).await?;
        let owed = cx.state.replica.owed().await?;
        let (account, network, replica) = (&cx.state.account, &cx.state.network, &cx.state.replica);
        let relay = account.placement.as_ref().map(|placement| &placement.relay);
        Ok(Status {
            device_id,
            name,
            connected: network.transport.is_some(),
            transport: network.transport,
            problem: match (account.ending, relay) {
                (Some(ending), _) => Some(ending.to_string()),
                (None, None) => Some(NO_RELAY.into()),
                (None, Some(_)) => network.problem.clone(),
            },
            no_room: network.no_room.clone(),
            removed: account.ending.is_some(),
            relay: relay.map(|relay| relay.hosts.clone()).unwrap_or_default(),
            relay_pin: relay.and_then(|relay| relay.pin).map(|pin| pin.to_string()),
            hosting: account.hosting,
            pending: replica.outbox.updates() + owed,
            received: network.received,
            last_sync_at: replica.progress.last_sync,
            digest: format!("{:016x}", replica.progress.digest),
            socket: cx.state.machine.socket.clone(),
            clock_skew_seconds: network.clock_skew.map(|skew| skew.as_secs()),
            set_aside,
            waiting,
            warnings,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UnsentThing {
    /// Such as `work` or `settings`.
    pub kind: String,
    pub id: String,
}

/// Lists what has changed on this machine, and the relay has not acknowledged.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unsent {}

impl Action for Unsent {
    const NAME: &str = "sync.unsent";
    const ACCESS: Access = Access::Local;
    type Output = Vec<UnsentThing>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<UnsentThing>> {
        let names = cx.state.replica.unsent().await?;
        Ok(names.into_iter().map(|Name { kind, id }| UnsentThing { kind, id }).collect())
    }
}

/// Has SQLite check the whole database, and gives what it finds wrong.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CheckStore {}

impl Action for CheckStore {
    const NAME: &str = "status.checkStore";
    const ACCESS: Access = Access::Local;
    type Output = Vec<String>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<String>> {
        // A write too, so that a full or read-only disk fails the call.
        cx.set_local("status/checkedAt", &cx.now());
        Ok(cx.state.replica.faults().await?)
    }
}

/// Returns once the relay has all of this machine's writes, and this machine has all of the relay's.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncWait {
    /// 30 seconds unless given.
    pub timeout_ms: Option<u32>,
}

impl Action for SyncWait {
    const NAME: &str = "sync.wait";
    const ACCESS: Access = Access::Local;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        cx.reply_after(Errand::Sync, Duration::from_millis(self.timeout_ms.unwrap_or(30_000).into()));
        Ok(())
    }
}
