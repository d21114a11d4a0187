//! An account that has reached its quota at the relay, which then takes no entry.
//!
//! The way out is a checkpoint that fits, which takes the place of the whole log. This machine offers one at once,
//! and again whenever its data has become smaller. In between it stays connected and quiet: it reads what the
//! others wrote, answers phones, and has its questions pushed.

use std::time::Duration;

use super::session::{Barrier, Session};
use crate::{StoreError, engine::State};

pub(super) struct Full {
    pub(super) quota: u64,
    /// The size of the documents when a checkpoint was last offered.
    offered_bytes: u64,
    /// If this passes and the connection goes on, the relay has not taken it.
    offer: Option<Barrier>,
    /// When to weigh the documents again, since some have changed.
    weigh_at: Option<Duration>,
}

impl Full {
    pub(super) fn wake_at(&self) -> Option<Duration> {
        self.weigh_at
    }
}

impl Session {
    pub(super) fn become_full(&mut self, quota: u64) {
        if self.full.is_none() {
            self.full = Some(Full { quota, offered_bytes: u64::MAX, offer: None, weigh_at: None });
            self.restart_checkpoint();
        }
    }

    /// Whether nothing more can be sent until someone makes room.
    pub(super) fn is_stuck(&self) -> bool {
        self.full.as_ref().is_some_and(|full| {
            self.upload.is_none()
                && full.weigh_at.is_none()
                && full.offer.is_none_or(|offer| self.has_passed(offer))
        })
    }

    /// Offers another checkpoint if they have shrunk.
    pub(super) async fn weigh_documents(&mut self, state: &mut State) -> Result<(), StoreError> {
        let Some(full) = &mut self.full else { return Ok(()) };
        if state.replica.has_changed() {
            full.weigh_at.get_or_insert(state.uptime + WEIGH_PAUSE);
        }
        if full.weigh_at.take_if(|at| *at <= state.uptime).is_some()
            && state.replica.live_bytes().await? < full.offered_bytes
        {
            self.restart_checkpoint();
        }
        Ok(())
    }

    pub(super) fn report_no_room(&self, state: &mut State) {
        if let Some(full) = self.full.as_ref().filter(|_| self.is_stuck() && state.network.no_room.is_none())
        {
            let problem = no_room(full.quota);
            tracing::warn!("{problem}");
            (state.network.no_room, state.network.changed) = (Some(problem), true);
        }
    }

    /// Raises the horizon, so that the checkpoint need not hold the tombstones of what was deleted to make room.
    pub(super) async fn before_replacing(&mut self, state: &mut State) -> Result<(), StoreError> {
        if let Some(full) = &mut self.full {
            full.offered_bytes = state.replica.live_bytes().await?;
            state.replica.confirm_writes(u64::MAX);
            state.replica.announce_writes();
        }
        Ok(())
    }

    pub(super) fn after_replacing(&mut self, state: &mut State) {
        if let Some(full) = self.full.take() {
            self.full = Some(Full { offer: Some(self.barrier(state)), ..full });
        }
    }
}

fn no_room(quota: u64) -> String {
    format!(
        "the account has filled its {quota} bytes at the relay, so changes wait on this machine; delete old rows, \
         or ask the relay's operator for a larger quota"
    )
}

/// Weighing reads every document's size, and deletions come in runs.
const WEIGH_PAUSE: Duration = Duration::from_secs(1);
