//! Keeping the roster right.
//!
//! The relay's roster is the one that counts, so a machine stores no record until the relay has shown it. If a
//! restored relay has lost records and gone on without them, the machine adopts the relay's branch, then
//! removes and adds again what its own branch had. It seals nothing until that is done.

use std::{collections::BTreeSet, time::Duration};

use belfry_sync_proto::{
    DeviceFrame, DeviceId, FollowError, Keyring, Member, Role, Roster, RosterChange, RosterError, Signed,
};
use jiff::SignedDuration;

use super::{
    Sync,
    session::{Barrier, Session},
};
use crate::{
    StoreError,
    account::{Account, Ending},
    actions::{ActionError, Caller, Context, devices, secrets},
    engine::{Output, State},
};

/// How far one connection has followed the devices that come and go.
#[derive(Default)]
pub(super) struct Changes {
    /// Passed once the relay has reported on every removal in the roster.
    pub(super) reported: Option<Barrier>,
    /// Passed once the relay has all that this machine brought when it joined.
    pub(super) handed_over: Option<Barrier>,
    /// Passed once it has this machine's word that the join is over.
    pub(super) announced: Option<Barrier>,
    /// The members that need no more watching for.
    pub(super) arrived: BTreeSet<DeviceId>,
    /// The relay's time at some uptime, which no jump of this machine's clock disturbs.
    relay_clock: Option<(i64, Duration)>,
}

impl Changes {
    /// In Unix milliseconds.
    fn relay_time(&mut self, state: &State) -> i64 {
        let skew = state.network.clock_skew.map_or(0, |skew| skew.as_millis() as i64);
        let (time, uptime) =
            *self.relay_clock.get_or_insert((state.now.as_millisecond() - skew, state.uptime));
        time + (state.uptime - uptime).as_millis() as i64
    }
}

impl Sync {
    pub(super) async fn take_roster(
        &mut self,
        state: &mut State,
        records: &[Signed],
    ) -> Result<(), StoreError> {
        secrets::settle(state).await?;
        let Some(session) = &mut self.session else { return Ok(()) };
        let relay_time = session.changes.relay_time(state);
        let is_new = records != state.account.roster.records();
        match state.account.roster.follow(records, &state.account.barred) {
            Ok(_) if !is_new => {}
            Ok(theirs) => {
                adopt(&mut state.account, theirs, relay_time);
                state.save_account();
                secrets::follow_roster(state).await?;
            }
            Err(FollowError::SignedByRemovedDevice(usurper)) => stop_for(state, usurper, relay_time).await?,
            Err(FollowError::Invalid(_) | FollowError::OtherAccount) => {
                self.give_up(state, "the relay sent a list of devices that is not this account's");
                return Ok(());
            }
        }
        if let Some(ending) = state.account.ending {
            if self.errands.finish_leaving(state) {
                return self.start_afresh(state).await;
            }
            self.give_up(state, ending);
            return Ok(());
        }
        self.errands.finish_trial(state);
        let (roster, former) = (&state.account.roster, state.account.me());
        if let Some(successor) =
            state.account.successor.take_if(|successor| roster.member(successor.id()).is_some())
        {
            let original = std::mem::replace(&mut state.account.identity, successor);
            state.account.farewell_as = state.account.farewell.as_ref().map(|_| original);
            state.save_account();
            self.hang_up(state);
            state.signal(Output::Hurry);
            return devices::register_self(state, Some(former)).await;
        }
        if let Some(session) = self.session.as_mut().filter(|session| is_new || !session.is_accepted()) {
            session.begin_epoch(state);
            self.errands.restart();
        }
        Ok(())
    }
}

impl Session {
    /// Proposes whatever the roster lacks, all in one step.
    pub(super) fn mend_roster(&mut self, state: &mut State, asked: &BTreeSet<DeviceId>) {
        let Some(keys) = self.keys.as_ref().filter(|_| !self.proposing) else { return };
        let State { account, invitations, rng, .. } = state;
        let Account { identity, roster: confirmed, barred, removals, lost, successor, .. } = account;
        let removals = barred.iter().chain(removals.keys()).chain(asked);
        let removals: BTreeSet<_> = removals.filter(|device| !confirmed.removed().contains(device)).collect();
        let successor = successor.as_ref().map(|successor| successor.member(Role::Machine));
        let additions = lost.iter().copied().chain(successor).chain(invitations.candidates());
        let additions: Vec<_> = additions.filter(|member| confirmed.member(member.id()).is_none()).collect();
        let needs_key = confirmed.needs_rotation() || !keys.is_current();
        if removals.is_empty() && additions.is_empty() && !needs_key {
            return;
        }
        let mut roster = confirmed.clone();
        let mut propose = || {
            // Its own removal comes last, and then the next machine makes the key.
            for &&device in removals.iter().filter(|&&&device| device != identity.id()) {
                roster.append(identity, RosterChange::Remove { device })?;
            }
            if removals.contains(&&identity.id()) {
                return roster.append(identity, RosterChange::Remove { device: identity.id() });
            } else if needs_key || !removals.is_empty() {
                return roster.append(identity, Keyring::rotation(&roster, rng));
            }
            for &member in &additions {
                if let Err(error) =
                    keys.admission(member, rng).and_then(|change| roster.append(identity, change))
                {
                    lost.retain(|other| *other != member);
                    invitations.decline(member.id(), &error);
                }
            }
            Ok::<_, RosterError>(())
        };
        if let Err(error) = propose() {
            // No key is safe to use, so this session seals nothing more.
            (self.proposing, state.network.problem) = (true, Some(error.to_string()));
        } else if roster.length() > confirmed.length() {
            self.proposing = true;
            let records = roster.records()[confirmed.records().len()..].to_vec();
            state.send(DeviceFrame::Extend(records));
        }
    }

    fn begin_epoch(&mut self, state: &mut State) {
        let Account { roster, identity, .. } = &state.account;
        state.keys = Keyring::unlock_after(state.keys.take(), roster, identity);
        if !self.is_accepted() {
            state.invitations.await_knocks();
        }
        self.keys.clone_from(&state.keys);
        self.proposing = false;
        (self.changes.reported, self.changes.handed_over) = (None, None);
        self.sending.rewind();
        self.views.outdate_all();
        if self.upload.is_some() {
            self.restart_checkpoint();
        }
        if state.network.transport.replace(self.connection.transport).is_none() {
            tracing::info!(host = self.connection.host, transport = ?self.connection.transport, "connected to the relay");
        }
        (state.network.problem, state.network.changed) = (None, true);
    }
}

/// A removed device has changed the roster, so nothing on this relay can be trusted.
async fn stop_for(state: &mut State, usurper: DeviceId, relay_time: i64) -> Result<(), StoreError> {
    state.account.ending = Some(Ending::Usurped);
    state.save_account();
    let barred_at = state.account.barred_at.get(&usurper);
    let at_most = barred_at.map(|barred_at| SignedDuration::from_millis(relay_time - barred_at));
    let mut cx = Context::new(state, Caller::Node);
    devices::usurped(&mut cx, usurper, at_most).await.or_else(ActionError::or_default)?;
    cx.finish().await.map(drop)
}

/// Takes the relay's roster, and notes the departed devices that this machine should tidy up after.
fn adopt(account: &mut Account, theirs: Roster, relay_time: i64) {
    let (me, common) = (account.me(), account.roster.common_length(&theirs) as usize);
    for &device in theirs.removed() {
        if account.barred.insert(device) {
            account.barred_at.insert(device, relay_time);
        }
    }
    let mut distrusted = account.barred.clone();
    let mut lost: Vec<Member> = std::mem::take(&mut account.lost);
    for (author, change) in account.roster.changes().skip(common) {
        match change {
            // What a device added on a branch where it was not yet removed is not taken on trust.
            RosterChange::Add { member, .. } if distrusted.contains(&author) => {
                _ = distrusted.insert(member.id())
            }
            RosterChange::Add { member, .. } => lost.push(*member),
            _ => {}
        }
    }
    lost.retain(|member| theirs.seat(member.id()).is_none() && !distrusted.contains(&member.id()));
    account.lost = lost;
    if theirs.removed().contains(&me) {
        account.ending = Some(Ending::Removed);
    }
    for device in departures(&theirs, me, common) {
        account.removals.entry(device).or_default();
    }
    account.roster = theirs;
}

/// The devices whose removal this machine followed with a new key, in the records after the first `known`.
fn departures(roster: &Roster, me: DeviceId, known: usize) -> Vec<DeviceId> {
    let (mut departed, mut unrotated) = (Vec::new(), Vec::new());
    for (index, (author, change)) in roster.changes().enumerate() {
        match change {
            RosterChange::Remove { device } => unrotated.push(*device),
            RosterChange::Rotate { .. } if author == me && index >= known => departed.append(&mut unrotated),
            RosterChange::Rotate { .. } => unrotated.clear(),
            _ => {}
        }
    }
    departed
}
