//! The state of one connection to the relay. None of it outlives the connection.

use belfry_sync_proto::{Cursor, DeviceFrame, Keyring, Mail, Purpose, Sealed, Token};

use super::{checkpoint::Upload, full::Full, membership::Changes, receive::Reading, send::Sending};
use crate::{
    StoreError,
    engine::{Connection, State},
    viewers::Views,
};

pub(super) struct Session {
    pub(super) connection: Connection,
    /// Set once the relay has shown a roster with this machine in it.
    pub(super) keys: Option<Keyring>,
    /// Roster records are on their way, so anything sealed now would name a head that is about to pass.
    pub(super) proposing: bool,
    /// How far this connection has read. It is stored only once the machine has caught up.
    pub(super) cursor: Option<Cursor>,
    pub(super) reading: Reading,
    pub(super) mail: Vec<(Token, Mail)>,
    pub(super) changes: Changes,
    pub(super) sending: Sending,
    pub(super) upload: Option<Upload>,
    pub(super) full: Option<Full>,
    pub(super) views: Views,
    pings: u64,
    pongs: u64,
}

/// Passed once the relay has dealt with all that was sent before it, and sent all that it held then.
#[derive(Clone, Copy, Debug)]
pub(super) struct Barrier(u64);

impl Session {
    pub(super) fn new(connection: Connection) -> Self {
        Self {
            connection,
            keys: None,
            proposing: false,
            cursor: None,
            reading: Reading::default(),
            mail: Vec::new(),
            changes: Changes::default(),
            sending: Sending::default(),
            upload: None,
            full: None,
            views: Views::default(),
            pings: 0,
            pongs: 0,
        }
    }

    pub(super) fn is_accepted(&self) -> bool {
        self.keys.is_some()
    }

    /// Whether the barrier that followed the hello has passed.
    pub(super) fn is_caught_up(&self) -> bool {
        self.is_accepted() && self.pongs > 0
    }

    /// Whether the roster has settled on keys that no removed device holds.
    pub(super) fn can_seal(&self) -> bool {
        self.is_caught_up() && !self.proposing
    }

    /// A view follows the writes that it shows, or a phone could name a row that the other machines lack.
    pub(super) fn can_publish(&self) -> bool {
        self.can_seal() && self.cursor.is_some() && (!self.sending.is_held_up || self.full.is_some())
    }

    pub(super) fn seal(&self, state: &mut State, purpose: Purpose, plaintext: &[u8]) -> Option<Sealed> {
        let author = (&state.account.identity, &state.account.roster, self.keys.as_ref()?);
        Sealed::new(purpose, plaintext, author, &mut state.rng)
    }

    pub(super) fn barrier(&mut self, state: &mut State) -> Barrier {
        self.pings += 1;
        state.send(DeviceFrame::Ping(self.pings));
        Barrier(self.pings)
    }

    pub(super) fn pong(&mut self, number: u64) {
        self.pongs = self.pongs.max(number);
    }

    pub(super) fn has_passed(&self, barrier: Barrier) -> bool {
        self.pongs >= barrier.0
    }

    pub(super) async fn publish_views(&mut self, state: &mut State) -> Result<(), StoreError> {
        let Some(cursor) = self.cursor.filter(|_| self.can_publish()) else { return Ok(()) };
        for (name, plaintext) in self.views.render(state).await? {
            if let Some(view) = self.seal(state, Purpose::View, &plaintext) {
                state.send(DeviceFrame::View { name: name.to_owned(), cursor, view });
            }
        }
        Ok(())
    }
}
