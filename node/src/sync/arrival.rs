//! The end of a pairing: the new device connects and, if it is a machine, exchanges data with the account.
//!
//! A device is struck off only if the relay that took its knock says that it never came, and no machine has
//! recorded that it did. Absence alone shows nothing, since a relay may have been restored while it slept.

use belfry_domain::{
    Edit,
    devices::{self, Arrival},
};
use belfry_sync_proto::DeviceId;
use jiff::SignedDuration;

use super::session::Session;
use crate::{
    Name, StoreError,
    actions::{self, ActionError, Caller, Context},
    engine::State,
};

impl Session {
    /// Records each new device that the relay has seen.
    pub(super) async fn note_arrivals(&mut self, state: &mut State) -> Result<(), StoreError> {
        let members = state.account.roster.members().map(|seat| seat.id);
        let unsettled: Vec<_> = members.filter(|device| !self.changes.arrived.contains(device)).collect();
        for device in unsettled {
            match progress(state, device).await? {
                Arrival::Connected | Arrival::Joined => _ = self.changes.arrived.insert(device),
                Arrival::Awaited(_) if state.network.presence.contains_key(&device) => {
                    record(state, device, devices::connect()).await?;
                }
                // The relay has lost the knock, so only the person can tell.
                Arrival::Awaited(since)
                    if state.now.duration_since(since) > LONG_OVERDUE && !state.account.shuns(device) =>
                {
                    let mut cx = Context::new(state, Caller::Node);
                    actions::devices::missed(&mut cx, device).await.or_else(ActionError::or_default)?;
                    cx.finish().await?;
                }
                Arrival::Awaited(_) | Arrival::Unknown => {}
            }
        }
        Ok(())
    }

    /// Tells the inviter once this machine needs nothing more of a relay that may run only for the pairing.
    pub(super) async fn finish_joining(&mut self, state: &mut State) -> Result<(), StoreError> {
        if !state.account.joining {
            return Ok(());
        }
        match self.changes.handed_over {
            None if self.has_sent(state.replica.outbox.end()) && self.upload.is_none() => {
                self.changes.handed_over = Some(self.barrier(state));
            }
            Some(barrier) if self.has_passed(barrier) => {
                state.account.joining = false;
                state.save_account();
                record(state, state.account.me(), devices::join()).await?;
                self.send(state).await?;
                self.changes.announced = Some(self.barrier(state));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether this machine has joined, and its word of that has reached the relay or the relay has gone.
pub(super) fn is_over(state: &State, session: Option<&Session>) -> bool {
    let is_announcing =
        |session: &Session| session.changes.announced.is_some_and(|barrier| !session.has_passed(barrier));
    !state.account.joining && !session.is_some_and(is_announcing)
}

pub(super) async fn progress(state: &mut State, device: DeviceId) -> Result<Arrival, StoreError> {
    Ok(Arrival::read(&*state.replica.get(&Name::new(devices::KIND, &device.to_string())).await?))
}

/// The relay says that the device never came.
pub(super) async fn strike_off(state: &mut State, device: DeviceId) -> Result<(), StoreError> {
    let has_come = state.network.presence.contains_key(&device)
        || matches!(progress(state, device).await?, Arrival::Connected | Arrival::Joined);
    let account = &mut state.account;
    if has_come || device == account.me() || account.roster.member(device).is_none() {
        return Ok(());
    }
    account.removals.entry(device).or_default().never_arrived = true;
    state.save_account();
    Ok(())
}

async fn record(state: &mut State, device: DeviceId, edit: Edit) -> Result<(), StoreError> {
    let mut cx = Context::new(state, Caller::Node);
    cx.edit(devices::KIND, &device.to_string(), edit).await.map(drop).or_else(ActionError::or_default)?;
    cx.finish().await.map(drop)
}

/// Well past the time at which a relay that has the knock gives the device up.
const LONG_OVERDUE: SignedDuration = SignedDuration::from_hours(1);
