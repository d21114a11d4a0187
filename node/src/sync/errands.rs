//! Work that needs the relay, whose caller's reply is held until it is done.

use std::{collections::BTreeSet, time::Duration};

use belfry_domain::kinds;
use belfry_sync_proto::{Code, DeviceFrame, DeviceId, Placement, Refusal, Role, Token};
use jiff::SignedDuration;
use serde_json::value::RawValue;

use super::{
    NO_RELAY, Sync, arrival,
    session::{Barrier, Session},
};
use crate::{
    StoreError,
    account::Account,
    actions::{ActionError, account::Join, devices},
    engine::{Output, State},
};

pub(crate) enum Errand {
    Sync,
    /// Opens a pairing mailbox.
    Invite(Code, Role),
    /// Waits for a mailbox to be used.
    Pair(Token),
    /// Waits for this machine's own join to be over.
    Arrive,
    Remove(DeviceId),
    /// Tries a relay with its sign-up token, and moves there if it accepts the account.
    Move(Placement, Token),
    Leave,
    DeleteAccount,
    /// Leaves without telling anyone.
    StartAfresh,
    Join(Box<Join>),
}

#[derive(Default)]
pub(super) struct Errands(Vec<Pending>);

struct Pending {
    errand: Errand,
    call: u64,
    reply: Box<RawValue>,
    deadline: Duration,
    /// The parcels to send first.
    parcels: u64,
    /// What was last asked of the relay, and how many repairs the replica had made by then.
    asked: Option<(Barrier, u64)>,
}

impl Sync {
    pub(crate) async fn start(
        &mut self,
        state: &mut State,
        call: u64,
        reply: Box<RawValue>,
        (errand, timeout): (Errand, Duration),
    ) -> Result<(), StoreError> {
        let obstacle = match errand {
            Errand::StartAfresh => {
                state.replies.push((call, Ok(reply)));
                return self.start_afresh(state).await;
            }
            Errand::Join(join) => {
                state.replies.push((call, Ok(reply)));
                return self.join(state, *join).await;
            }
            _ if state.account.ending.is_some() => state.account.ending.map(|ending| ending.to_string()),
            Errand::Move(..) if self.errands.trial().is_some() => Some("another move is under way".into()),
            Errand::Move(..) => None,
            _ => state.account.placement.is_none().then(|| NO_RELAY.into()),
        };
        if let Some(obstacle) = obstacle {
            state.replies.push((call, Err(ActionError::Conflict(obstacle))));
            return Ok(());
        }
        match &errand {
            Errand::Invite(code, role) => state.invitations.open(code.clone(), *role, state.uptime),
            Errand::Move(..) => self.hang_up(state),
            _ => {}
        }
        if self.session.is_none() {
            state.signal(Output::Hurry);
        }
        state.replica.seal();
        let (deadline, parcels) = (state.uptime + timeout, state.replica.outbox.end());
        self.errands.0.push(Pending { errand, call, reply, deadline, parcels, asked: None });
        Ok(())
    }

    /// Carries this machine's data into a new account of its own.
    pub(super) async fn start_afresh(&mut self, state: &mut State) -> Result<(), StoreError> {
        let former = state.account.me();
        let account = Account::create(state.machine.birthplace.clone(), &mut state.rng);
        crate::actions::secrets::take_along(state, account.me()).await?;
        self.enter(state, account);
        devices::register_self(state, Some(former)).await
    }

    async fn join(
        &mut self,
        state: &mut State,
        Join { roster, placement, signup, invitation }: Join,
    ) -> Result<(), StoreError> {
        let account = Account::of(state.account.identity.clone(), roster, state.machine.birthplace.clone());
        self.enter(
            state,
            Account { placement: Some(placement), signup, invitation, joining: true, ..account },
        );
        state.replica.yield_to_others(kinds::yields_on_join).await?;
        state.replica.owe_everything().await
    }

    fn enter(&mut self, state: &mut State, account: Account) {
        self.hang_up(state);
        self.errands.fail_all(state, "this machine has left the account");
        (state.account, state.network, state.invitations) = (account, Default::default(), Default::default());
        state.replica.progress.cursor = None;
        state.save_account();
    }
}

impl Errands {
    pub(super) fn wake_at(&self) -> Option<Duration> {
        self.0.iter().map(|pending| pending.deadline).min()
    }

    /// The relay that is being tried.
    pub(super) fn trial(&self) -> Option<(&Placement, Token)> {
        self.0.iter().find_map(|pending| match &pending.errand {
            Errand::Move(placement, signup) => Some((placement, *signup)),
            _ => None,
        })
    }

    /// The devices to take off the roster. A machine that leaves first hands over what it wrote.
    pub(super) fn removals(&self, me: DeviceId, session: &Session) -> BTreeSet<DeviceId> {
        let removals = self.0.iter().filter_map(|pending| match pending.errand {
            Errand::Remove(device) => Some(device),
            Errand::Leave => pending.asked.filter(|&(barrier, _)| session.has_passed(barrier)).map(|_| me),
            _ => None,
        });
        removals.collect()
    }

    /// The relay may have ignored whatever it was last asked.
    pub(super) fn restart(&mut self) {
        self.0.iter_mut().for_each(|pending| pending.asked = None);
    }

    pub(super) fn advance(&mut self, state: &mut State, mut session: Option<&mut Session>) {
        self.finish(state, |pending, state| {
            pending.advance(state, session.as_deref_mut()).or_else(|| {
                let problem = state.network.problem.as_deref().filter(|_| state.network.transport.is_none());
                let problem = problem.or(state.network.no_room.as_deref());
                (pending.deadline <= state.uptime)
                    .then(|| Err(pending.failure(problem.unwrap_or("it took too long"))))
            })
        });
    }

    /// The relay that was being tried has accepted the account.
    pub(super) fn finish_trial(&mut self, state: &mut State) {
        self.finish(state, |pending, state| {
            let Errand::Move(placement, signup) = &pending.errand else { return None };
            let account = &mut state.account;
            if let Some(former) = account.placement.take_if(|former| former.relay != placement.relay) {
                account.farewell = Some((former.relay, state.now + FAREWELL_PATIENCE));
            }
            account.placement.get_or_insert_with(|| placement.clone());
            account.signup = Some(*signup);
            state.save_account();
            Some(Ok(()))
        });
    }

    /// This machine is out of the account. Says whether that was asked for.
    pub(super) fn finish_leaving(&mut self, state: &mut State) -> bool {
        let before = self.0.len();
        self.finish(state, |pending, _| {
            matches!(pending.errand, Errand::Leave | Errand::DeleteAccount).then_some(Ok(()))
        });
        self.0.len() < before
    }

    /// The connection has failed. Only those who asked to wait go on waiting.
    pub(super) fn interrupt(&mut self, state: &mut State, reason: &str) {
        self.finish(state, |pending, state| {
            let waits = matches!(pending.errand, Errand::Sync | Errand::Pair(_) | Errand::Arrive)
                && state.account.ending.is_none();
            (!waits).then(|| Err(pending.failure(reason)))
        });
    }

    pub(super) fn fail_all(&mut self, state: &mut State, reason: &str) {
        self.finish(state, |pending, _| Some(Err(pending.failure(reason))));
    }

    /// Replies to each caller for whom `outcome` gives one.
    fn finish(
        &mut self,
        state: &mut State,
        mut outcome: impl FnMut(&mut Pending, &mut State) -> Option<Result<(), ActionError>>,
    ) {
        self.0.retain_mut(|pending| {
            let Some(outcome) = outcome(pending, state) else { return true };
            state.replies.push((pending.call, outcome.map(|()| pending.reply.clone())));
            false
        });
    }
}

impl Pending {
    fn advance(
        &mut self,
        state: &mut State,
        session: Option<&mut Session>,
    ) -> Option<Result<(), ActionError>> {
        match &self.errand {
            Errand::Remove(device) => {
                return state.account.is_rid_of(*device).then_some(Ok(()));
            }
            // A machine's join ends with its own entries.
            Errand::Arrive | Errand::Invite(_, Role::Machine)
                if let Some(no_room) = &state.network.no_room =>
            {
                return Some(Err(self.failure(no_room)));
            }
            Errand::Arrive => return arrival::is_over(state, session.as_deref()).then_some(Ok(())),
            Errand::Pair(mailbox) => {
                return Some(state.invitations.outcome(*mailbox)?.map(drop).map_err(ActionError::Conflict));
            }
            Errand::Move(..) => return None,
            _ => {}
        }
        let session = session.filter(|session| session.can_seal() && state.account.successor.is_none())?;
        if let Some((barrier, repairs)) = self.asked {
            if !session.has_passed(barrier) || !matches!(self.errand, Errand::Sync | Errand::Invite(..)) {
                return None;
            } else if repairs == state.replica.repairs || matches!(self.errand, Errand::Invite(..)) {
                return Some(Ok(()));
            }
            // What arrived has made this machine write, and the others will hold that too.
            (self.asked, self.parcels) = (None, state.replica.outbox.end());
        }
        // Only now is the roster known to be current, and a copied home known to have its own identity.
        if matches!(self.errand, Errand::Leave) && state.account.is_last_machine() {
            self.errand = Errand::DeleteAccount;
        }
        match &self.errand {
            Errand::Invite(code, role) => {
                state.send(DeviceFrame::Invite { mailbox: code.mailbox() });
                let unreplayed = state.replica.progress.since_checkpoint + state.replica.outbox.updates();
                if *role == Role::Machine && unreplayed > state.replica.thresholds.replay_on_join {
                    session.restart_checkpoint();
                }
            }
            Errand::DeleteAccount => state.send(DeviceFrame::DeleteAccount),
            _ if session.is_stuck() => return Some(Err(self.failure(state.network.no_room.as_deref()?))),
            _ if !session.has_sent(self.parcels) || session.upload.is_some() => return None,
            _ => {}
        }
        self.asked = Some((session.barrier(state), state.replica.repairs));
        None
    }

    fn failure(&self, cause: &str) -> ActionError {
        ActionError::Unreachable(match self.errand {
            Errand::Pair(_) => return ActionError::Conflict(Refusal::ExpiredCode.to_string()),
            Errand::Sync | Errand::Arrive => format!("not in sync: {cause}"),
            Errand::Invite(..) => format!("pairing needs the relay: {cause}"),
            Errand::Remove(_) => {
                format!(
                    "the removal is not in effect yet, since the relay has not confirmed it. This machine does nothing \
                     more for the device, and its node will remove it as soon as it can: {cause}"
                )
            }
            Errand::Leave => {
                format!("this machine has not left (`--offline` leaves without the relay): {cause}")
            }
            Errand::DeleteAccount => {
                format!(
                    "the account is still on the relay (`account leave --offline` leaves without it): {cause}"
                )
            }
            Errand::Move(..) | Errand::StartAfresh | Errand::Join(_) => {
                format!("cannot use that relay: {cause}")
            }
        })
    }
}

/// How long to keep trying a former relay. One that is down for longer is gone.
const FAREWELL_PATIENCE: SignedDuration = SignedDuration::from_hours(7 * 24);
