//! This machine's side of the conversation with the relay.
//!
//! Frames change the state as they arrive (`receive`). Then [`Sync::advance`] looks at the state as a whole and
//! does whatever is now possible: mend the roster (`membership`), answer mail, send what is owed and what is
//! in the outbox (`send`), upload a checkpoint, and finish the errands that callers wait for.

mod arrival;
mod checkpoint;
mod errands;
mod farewell;
mod full;
mod mail;
mod membership;
mod pairing;
mod receive;
mod removal;
mod send;
mod session;

use std::time::Duration;

use belfry_domain::notifications;
use belfry_sync_proto::Placement;

pub use self::farewell::Farewell;
pub(crate) use self::{errands::Errand, pairing::Invitations};
use self::{errands::Errands, session::Session};
use crate::{
    StoreError,
    account::Account,
    actions::{Caller, Context},
    alerts,
    engine::{Connection, Output, State},
};

#[derive(Default)]
pub(crate) struct Sync {
    session: Option<Session>,
    errands: Errands,
    farewell_ends: Option<Duration>,
}

impl Sync {
    /// Where to connect: a relay that is being tried, or else the account's own.
    pub(crate) fn placement<'a>(&'a self, account: &'a Account) -> Option<&'a Placement> {
        let trial = self.errands.trial().map(|(placement, _)| placement);
        trial.or(account.placement.as_ref()).filter(|_| account.ending.is_none())
    }

    pub(crate) fn wake_at(&self) -> Option<Duration> {
        let views = self
            .session
            .as_ref()
            .filter(|session| session.can_publish())
            .and_then(|session| session.views.wake_at());
        let full = self.session.as_ref().and_then(|session| session.full.as_ref()?.wake_at());
        views.into_iter().chain(full).chain(self.errands.wake_at()).min()
    }

    pub(crate) fn connected(&mut self, state: &mut State, connection: Connection) {
        self.end_session(state);
        self.session = Some(Session::new(connection));
        self.leave_wrong_relay(state);
    }

    pub(crate) fn disconnected(&mut self, state: &mut State, reason: String) {
        self.end_session(state);
        self.errands.interrupt(state, &reason);
        if state.network.problem.as_ref() != Some(&reason) {
            tracing::warn!(%reason, "not connected to the relay");
            (state.network.problem, state.network.changed) = (Some(reason), true);
        }
    }

    /// The store has failed, so nothing that was under way can be trusted.
    pub(crate) fn abandon(&mut self, state: &mut State, reason: String) {
        self.disconnected(state, reason.clone());
        self.errands.fail_all(state, &reason);
    }

    pub(crate) async fn advance(&mut self, state: &mut State) -> Result<(), StoreError> {
        let arrivals = state.replica.arrivals(notifications::KIND);
        if !arrivals.is_empty() {
            let mut cx = Context::new(state, Caller::Node);
            alerts::ring_for_own(&mut cx, &arrivals);
            cx.finish().await?;
        }
        state.replica.seal();
        // Not in the middle of catching up, which would begin again and fill it again.
        if state.replica.outbox_is_overfull() && self.session.as_ref().is_none_or(Session::is_caught_up) {
            self.hang_up(state);
            state.replica.owe_everything().await?;
        }
        if let Some(session) = self.session.as_mut().filter(|session| session.is_caught_up()) {
            session.answer_mail(state).await?;
            session.note_arrivals(state).await?;
            session.conclude_removals(state).await?;
        }
        if let Some(session) = self.session.as_mut().filter(|session| session.is_accepted()) {
            let removals = self.errands.removals(state.account.me(), session);
            session.mend_roster(state, &removals);
            let welcomes = pairing::answers(state).await?;
            session.send(state).await?;
            // After the entry that names the joiner, so that its first read of the log includes it.
            welcomes.into_iter().for_each(|welcome| state.send(welcome));
            session.weigh_documents(state).await?;
            session.upload_checkpoint(state).await?;
            session.report_no_room(state);
            session.publish_views(state).await?;
            session.finish_joining(state).await?;
            if session.has_delivered_all(state) {
                state.replica.prune().await?;
            }
        }
        self.errands.advance(state, self.session.as_mut());
        self.expire_farewell(state);
        self.leave_wrong_relay(state);
        Ok(())
    }

    fn hang_up(&mut self, state: &mut State) {
        if self.session.is_some() {
            state.signal(Output::HangUp);
        }
        self.end_session(state);
    }

    /// Hangs up, and tells whoever waits why.
    fn give_up(&mut self, state: &mut State, reason: impl ToString) {
        self.hang_up(state);
        self.disconnected(state, reason.to_string());
    }

    fn end_session(&mut self, state: &mut State) {
        self.session = None;
        self.errands.restart();
        if state.network.transport.take().is_some() {
            (state.network.no_room, state.network.changed) = (None, true);
            state.replica.set_connected(false);
        }
    }

    fn leave_wrong_relay(&mut self, state: &mut State) {
        let wanted = self.placement(&state.account).map(|placement| &placement.relay);
        if self.session.as_ref().is_some_and(|session| Some(&session.connection.relay) != wanted) {
            self.hang_up(state);
        }
    }
}

/// How long an action that needs the relay waits for it: a handshake's limit, and a little more.
pub(crate) const RELAY_WAIT: Duration = Duration::from_secs(15);

pub(crate) const NO_RELAY: &str =
    "this machine has no relay yet; run `belfry up` to start one, or `belfry join LINK` to join an account";

/// The local value that lists damaged changes.
pub(crate) const SET_ASIDE: &str = "setAside";
