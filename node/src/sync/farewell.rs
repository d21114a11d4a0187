//! Leaving word at a former relay, so that the other devices follow the account without being told.

use std::time::Duration;

use belfry_sync_proto::{Challenge, DeviceFrame, Hello, Refusal, RelayAddress};

use super::Sync;
use crate::{account::Account, engine::State};

/// A conversation of its own: answer the challenge with [`Self::frames`], until a refusal
/// [ends it](Self::is_ended_by).
#[derive(Clone, Debug)]
pub struct Farewell {
    pub relay: RelayAddress,
    account: Account,
}

impl Farewell {
    pub(crate) fn of(state: &State) -> Option<Self> {
        let (relay, _) = state.account.farewell.as_ref()?;
        Some(Self { relay: relay.clone(), account: state.account.clone() })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.relay == other.relay && self.account.placement == other.account.placement
    }

    /// The relay has the notice, or will never take it.
    pub fn is_ended_by(refusal: &Refusal) -> bool {
        matches!(
            refusal,
            Refusal::Moved(_) | Refusal::NotAMember | Refusal::UnknownAccount | Refusal::AccountDeleted
        )
    }

    pub fn frames(&self, challenge: &Challenge, host: &str) -> Vec<DeviceFrame> {
        let Account { placement: Some(placement), identity, farewell_as, roster, .. } = &self.account else {
            return Vec::new();
        };
        let identity = farewell_as.as_ref().unwrap_or(identity);
        // With the count from before the move, a relay that already has the notice just repeats it.
        let hello = Hello::new(
            identity,
            roster,
            challenge.nonce,
            self.relay.name(host),
            placement.moves.saturating_sub(1),
        );
        vec![DeviceFrame::Hello(hello.into()), DeviceFrame::Move(placement.sign(identity, roster))]
    }
}

impl Sync {
    pub(super) fn expire_farewell(&mut self, state: &mut State) {
        let is_overdue = state.account.farewell.as_ref().is_some_and(|(_, until)| *until <= state.now);
        self.farewell_ends = is_overdue.then(|| self.farewell_ends.unwrap_or(state.uptime + LAST_TRY));
        if self.farewell_ends.is_some_and(|end| end <= state.uptime) {
            state.account.end_farewell();
            state.save_account();
        }
    }
}

/// How long an overdue farewell is still tried, since it may be the clock that has moved.
const LAST_TRY: Duration = Duration::from_hours(1);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_that_says_nothing_of_the_account_does_not_end_it() {
        for refusal in [Refusal::UnknownCursor, Refusal::OverLimit("connections".into())] {
            assert!(!Farewell::is_ended_by(&refusal), "{refusal}");
        }
    }
}
