//! What actions and sync both work on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use belfry_domain::masking::Mask;
use belfry_sync_proto::{DeviceFrame, DeviceId, Keyring, Presence};
use jiff::{SignedDuration, Timestamp};
use rand::{SeedableRng, rngs::StdRng};

use super::{Machine, Moment, Output, Transport};
use crate::{
    StoreError,
    account::Account,
    actions::Reply,
    replica::{Replica, local_json},
    sync::Invitations,
};

pub(crate) struct State {
    pub(crate) replica: Replica,
    pub(crate) account: Account,
    /// As last unlocked, since opening each key takes a millisecond.
    pub(crate) keys: Option<Keyring>,
    /// With the replica's count of changes to secrets when it was made.
    pub(crate) mask: Option<(u64, Arc<Mask>)>,
    pub(crate) machine: Machine,
    pub(crate) network: Network,
    pub(crate) invitations: Invitations,
    /// Where this run serves the web app, with its token.
    pub(crate) ui_address: Option<String>,
    pub(crate) now: Timestamp,
    pub(crate) uptime: Duration,
    pub(crate) rng: StdRng,
    /// For the link. These need not wait for the commit.
    pub(super) signals: Vec<Output>,
    /// These must.
    pub(crate) replies: Vec<(u64, Reply)>,
}

/// What is known of the relay and, through it, of the other devices.
#[derive(Default)]
pub(crate) struct Network {
    /// Set while the relay accepts this machine.
    pub(crate) transport: Option<Transport>,
    /// Why it does not.
    pub(crate) problem: Option<String>,
    /// Why it takes no more changes, while the account is full.
    pub(crate) no_room: Option<String>,
    pub(crate) presence: BTreeMap<DeviceId, Presence>,
    /// How far this machine's clock is ahead of the relay's.
    pub(crate) clock_skew: Option<SignedDuration>,
    /// Changes merged since the node started.
    pub(crate) received: u64,
    /// Watchers have yet to hear of a change to any of this, or to the account.
    pub(crate) changed: bool,
}

impl State {
    pub(super) fn begin(&mut self, moment: Moment) {
        let expected = self.now.saturating_add(moment.uptime - self.uptime).unwrap_or(self.now);
        (self.now, self.uptime, self.rng) = (moment.now, moment.uptime, StdRng::from_seed(moment.seed));
        self.replica.begin(moment.now, &mut self.rng);
        self.replica.set_connected(self.network.transport.is_some());
        if moment.now.duration_since(expected).unsigned_abs() > CLOCK_JUMP {
            self.replica.renew_writer();
        }
    }

    pub(crate) fn send(&mut self, frame: DeviceFrame) {
        self.signal(Output::Send(frame));
    }

    pub(crate) fn signal(&mut self, output: Output) {
        self.signals.push(output);
    }

    /// Call after any change to the account.
    pub(crate) fn save_account(&mut self) {
        self.replica.set_local(ACCOUNT, Some(local_json(&self.account)));
        self.network.changed = true;
    }
}

pub(super) async fn stored_account(replica: &mut Replica) -> Result<Option<Account>, StoreError> {
    replica.local(ACCOUNT).await
}

const ACCOUNT: &str = "account";
/// More than a clock drifts between steps, and less than a virtual machine takes to be copied and resumed.
const CLOCK_JUMP: Duration = Duration::from_secs(2);
