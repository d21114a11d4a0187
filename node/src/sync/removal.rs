//! What a removed device leaves behind, and what the person is told of it.
//!
//! A removal is in the account's `removals` from when it is asked for, and from then on none of the device's
//! commands is run. Once the roster has it, the relay reports what it held of the device. A barrier later that
//! report is whole, and the person is told.

use belfry_sync_proto::{Departure, DeviceId, Opened};
use jiff::SignedDuration;

use super::session::Session;
use crate::{
    StoreError,
    actions::{ActionError, Caller, Context, devices, leftovers},
    engine::State,
    viewers,
};

impl Session {
    pub(super) async fn conclude_removals(&mut self, state: &mut State) -> Result<(), StoreError> {
        let account = &state.account;
        // One removal may bring another, of a device that was halfway in by the first one's code.
        let is_owed = |device| !account.roster.removed().contains(device);
        if account.removals.is_empty() || account.removals.keys().any(is_owed) {
            return Ok(());
        }
        let Some(barrier) = self.changes.reported else {
            self.changes.reported = Some(self.barrier(state));
            return Ok(());
        };
        if !self.has_passed(barrier) {
            return Ok(());
        }
        self.changes.reported = None;
        let mut cx = Context::new(state, Caller::Node);
        leftovers::drop_answers(&mut cx).await.or_else(ActionError::or_default)?;
        cx.finish().await?;
        for (device, removal) in std::mem::take(&mut state.account.removals) {
            let mut cx = Context::new(state, Caller::Node);
            devices::removed(&mut cx, device, removal).await.or_else(ActionError::or_default)?;
            cx.finish().await?;
        }
        state.save_account();
        Ok(())
    }
}

/// The relay has more to say of a device that is out. Its word alone removes nobody.
pub(super) fn reopen(state: &mut State, device: DeviceId) {
    if state.account.barred.contains(&device) {
        state.account.removals.entry(device).or_default();
    }
}

/// Notes a command that will never be run.
pub(super) async fn drop_command(state: &mut State, command: &Opened) -> Result<(), StoreError> {
    let Some((method, params)) = viewers::unperformed(state, command).await? else { return Ok(()) };
    if let Some(removal) = state.account.removals.get_mut(&command.author) {
        let params = serde_json::from_str(params.get()).unwrap_or_default();
        removal.dropped.extend(leftovers::describe(&method, &params));
        state.save_account();
    }
    Ok(())
}

pub(super) fn take_departure(state: &mut State, departure: &Departure) {
    let back_in_for = time_back_in(departure, state.account.barred_at.get(&departure.device).copied());
    if back_in_for.is_some() {
        reopen(state, departure.device);
    }
    let Some(removal) = state.account.removals.get_mut(&departure.device) else { return };
    removal.back_in_for = back_in_for.or(removal.back_in_for);
    match departure.codes {
        0 => {}
        1 => _ = removal.dropped.insert("a pairing code".into()),
        codes => _ = removal.dropped.insert(format!("{codes} pairing codes")),
    }
    state.save_account();
}

/// For how long the relay had forgotten a removal, if the device connected meanwhile.
fn time_back_in(departure: &Departure, barred_at: Option<i64>) -> Option<SignedDuration> {
    let restored_at = match barred_at {
        // What the relay remembers of the time after the removal began with the restore.
        Some(barred_at) => {
            let first_start = departure.starts.iter().copied().find(|&start| start > barred_at);
            first_start.unwrap_or(barred_at.saturating_add(CLOCK_MARGIN_MS))
        }
        None => *departure.starts.last()?,
    };
    let length = SignedDuration::from_millis(departure.time.saturating_sub(restored_at));
    (departure.connected_at? >= restored_at).then_some(length)
}

/// More than this machine's reckoning of the relay's clock is out by.
const CLOCK_MARGIN_MS: i64 = 60_000;
