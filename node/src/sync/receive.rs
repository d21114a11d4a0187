//! What each frame from the relay means.

use std::collections::BTreeSet;

use belfry_sync_proto::{
    Challenge, Cursor, DeviceFrame, Hello, Logged, OpenError, Opened, Placement, Purpose, Refusal,
    RelayFrame, Sealed, VERSION,
};
use jiff::Timestamp;

use super::{SET_ASIDE, Sync, session::Session};
use crate::{
    Name, StoreError,
    actions::{ActionError, Caller, Context},
    alerts,
    engine::{Output, State},
    replica::{Seen, Source, Update, local_json},
};

impl Sync {
    pub(crate) async fn receive(&mut self, state: &mut State, frame: RelayFrame) -> Result<(), StoreError> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let mut in_order = true;
        match frame {
            RelayFrame::Challenge(challenge) => self.greet(state, challenge).await?,
            RelayFrame::Refused(refusal) => self.refused(state, refusal).await?,
            RelayFrame::Roster(records) => self.take_roster(state, &records).await?,
            _ if !session.is_accepted() => in_order = false,
            RelayFrame::Chunk { index, chunks, chunk, covers } => {
                in_order = session.take_chunk(state, (index, chunks), &chunk, covers).await?;
            }
            RelayFrame::Log { after, entries, cursor } => {
                in_order = session.take_log(state, after, entries, cursor).await?;
            }
            RelayFrame::Pong(number) => {
                let was_caught_up = session.is_caught_up();
                session.pong(number);
                if !was_caught_up && state.replica.progress.cursor.is_none() {
                    state.replica.share_horizon(&std::mem::take(&mut session.reading.told)).await?;
                }
                session.note_progress(state);
            }
            RelayFrame::CheckpointWanted => session.begin_checkpoint(),
            RelayFrame::Full { quota } => {
                session.become_full(quota);
                self.errands.restart();
            }
            RelayFrame::Presence(devices) => {
                state.network.presence =
                    devices.into_iter().map(|presence| (presence.device, presence)).collect();
                state.network.changed = true;
                session.views.outdate_all();
            }
            RelayFrame::Mail { id, mail } => session.mail.push((id, mail)),
            RelayFrame::View { .. } | RelayFrame::Queued(_) | RelayFrame::Admitted { .. } => in_order = false,
        }
        if !in_order {
            self.give_up(state, "the relay sent a frame out of order");
        }
        Ok(())
    }

    async fn greet(&mut self, state: &mut State, challenge: Challenge) -> Result<(), StoreError> {
        if challenge.version != VERSION {
            let older = if challenge.version > VERSION { "this machine" } else { "the relay" };
            self.give_up(
                state,
                format!("the relay speaks another version of the protocol; upgrade Belfry on {older}"),
            );
            return Ok(());
        }
        let relay_time = Timestamp::from_millisecond(challenge.time).ok();
        state.network.clock_skew = relay_time.map(|time| state.now.duration_since(time));
        let moves = self.placement(&state.account).map_or(0, |placement| placement.moves);
        let signup = self.errands.trial().map(|(_, signup)| signup).or(state.account.signup);
        let Some(session) = &mut self.session else { return Ok(()) };
        session.cursor = state.replica.progress.cursor;
        if session.cursor.is_none() {
            // Nothing is known of what this relay holds. Whatever it turns out to have is struck off as it arrives.
            state.replica.owe_everything().await?;
            (state.replica.progress.roster_floor, state.replica.progress.has_gaps) = (0, false);
            let mut cx = Context::new(state, Caller::Node);
            alerts::resend_waiting(&mut cx).await.or_else(ActionError::or_default)?;
            cx.finish().await?;
        }
        let relay_name = session.connection.relay.name(&session.connection.host);
        let hello = Hello {
            signup,
            cursor: session.cursor,
            ..Hello::new(&state.account.identity, &state.account.roster, challenge.nonce, relay_name, moves)
        };
        state.send(DeviceFrame::Hello(hello.into()));
        session.barrier(state);
        Ok(())
    }

    async fn refused(&mut self, state: &mut State, refusal: Refusal) -> Result<(), StoreError> {
        match &refusal {
            Refusal::UnknownCursor
                if self.session.as_ref().is_some_and(|session| session.cursor.is_some()) =>
            {
                tracing::info!(
                    "the relay does not know this machine's cursor, so it will read from the start"
                );
                state.replica.progress.cursor = None;
            }
            Refusal::Moved(notice) => {
                let moves = state.account.placement.as_ref().map_or(0, |placement| placement.moves);
                let placement = Placement::verify(notice, &state.account.roster);
                match placement.filter(|placement| placement.moves > moves) {
                    Some(placement) => {
                        tracing::info!(relay = %placement.relay, "following the account to another relay");
                        state.account.placement = Some(placement);
                        state.save_account();
                    }
                    None => return self.end_with(state, &refusal),
                }
            }
            Refusal::AccountDeleted if self.errands.finish_leaving(state) => {
                return self.start_afresh(state).await;
            }
            Refusal::AccountDeleted => {
                let advice =
                    "Its data is kept here: run `belfry account leave` to start a new account from it";
                return self.end_with(state, &format!("{refusal}. {advice}"));
            }
            Refusal::NotAMember => {
                let advice = "The relay may have lost its record. If the other machines have connected and this \
                              stays, run `belfry account leave --offline` and join again; no data is lost";
                return self.end_with(state, &format!("{refusal}. {advice}"));
            }
            _ => return self.end_with(state, &refusal),
        }
        self.hang_up(state);
        state.signal(Output::Hurry);
        Ok(())
    }

    fn end_with(&mut self, state: &mut State, reason: &impl std::fmt::Display) -> Result<(), StoreError> {
        self.give_up(state, belfry_domain::text::one_line(&reason.to_string()));
        Ok(())
    }
}

/// What has been read since the hello.
#[derive(Default)]
pub(super) struct Reading {
    next_chunk: u32,
    /// The last document of the checkpoint so far.
    last_name: Name,
    /// As much of a horizon as the relay has sent.
    told: Seen,
    /// Some of the checkpoint could not be read, so a document that seems to be missing from it may not be.
    has_gap: bool,
}

impl Session {
    /// Says whether the chunk was in order. A repeat is.
    async fn take_chunk(
        &mut self,
        state: &mut State,
        (index, chunks): (u32, u32),
        chunk: &Sealed,
        covers: Cursor,
    ) -> Result<bool, StoreError> {
        if index != self.reading.next_chunk {
            return Ok(index < self.reading.next_chunk);
        }
        let present = match self.open(state, chunk, 0).await? {
            Some(opened) => self.merge(state, &opened, Source::Checkpoint).await?,
            None => None,
        };
        state.replica.progress.since_checkpoint = 0;
        let Reading { next_chunk, last_name, told, has_gap } = &mut self.reading;
        *next_chunk += 1;
        *has_gap |= present.is_none();
        let is_last = *next_chunk == chunks;
        if let Some(present) = present.filter(|present| !*has_gap && (is_last || !present.is_empty())) {
            let last = present.last().filter(|_| !is_last);
            state.replica.drop_absent((last_name, last), &present, told).await?;
            *last_name = last.cloned().unwrap_or_default();
        }
        if is_last {
            state.replica.adopt_horizon(told);
            self.cursor = Some(covers);
        }
        Ok(true)
    }

    /// Says whether the entries were in order. A repeat is.
    async fn take_log(
        &mut self,
        state: &mut State,
        after: u64,
        entries: Vec<Logged>,
        cursor: Cursor,
    ) -> Result<bool, StoreError> {
        let position = self.cursor.map_or(0, |cursor| cursor.position);
        if after != position {
            return Ok(after < position && cursor.position <= position);
        }
        for entry in entries {
            match entry {
                Logged::Yours(number) if !self.acknowledged(state, number) => return Ok(false),
                Logged::Yours(_) => {}
                Logged::Entry(entry) => {
                    // An author publishes the views that its writes change, unless it has gone since.
                    let author = entry
                        .author(Purpose::Entry, &state.account.roster)
                        .filter(|seat| seat.removed.is_none());
                    if !author
                        .and_then(|seat| state.network.presence.get(&seat.id))
                        .is_some_and(|author| author.online)
                    {
                        self.views.outdate_all();
                    }
                    let floor = state.replica.progress.roster_floor;
                    if let Some(opened) = self.open(state, &entry, floor).await? {
                        self.merge(state, &opened, Source::Log).await?;
                        state.replica.progress.roster_floor = entry.roster_length;
                    }
                }
            }
        }
        self.cursor = Some(cursor);
        self.note_progress(state);
        Ok(true)
    }

    /// A checkpoint may hold more than the log up to its cursor, so a machine that began with no cursor stores
    /// none until it has read to the end. Only then does the cursor vouch for all that it holds.
    fn note_progress(&self, state: &mut State) {
        let progress = &mut state.replica.progress;
        if self.is_caught_up() {
            progress.last_sync = Some(state.now);
        }
        if self.is_caught_up() || progress.cursor.is_some() {
            progress.cursor = self.cursor;
        }
    }

    /// `None` unless the entry is authentic. What cannot be used is set aside, and never stalls the log.
    async fn open(
        &self,
        state: &mut State,
        entry: &Sealed,
        roster_floor: u32,
    ) -> Result<Option<Opened>, StoreError> {
        // An honest relay takes entries only at the roster's head, so a removed device wrote any that lags.
        let keys =
            self.keys.as_ref().filter(|_| entry.roster_length >= roster_floor).ok_or(OpenError::Unauthorized);
        match keys.and_then(|keys| entry.open(Purpose::Entry, &state.account.roster, keys)) {
            Ok(opened) => Ok(Some(opened)),
            Err(error) => set_aside(state, format!("an entry: {error}")).await.map(|()| None),
        }
    }

    /// Returns the names of a chunk's documents, or `None` if it could not be read.
    async fn merge(
        &mut self,
        state: &mut State,
        opened: &Opened,
        source: Source,
    ) -> Result<Option<BTreeSet<Name>>, StoreError> {
        let author = opened.author;
        let updates = match Update::unpack(&opened.plaintext) {
            Ok(updates) => updates,
            Err(damage) => {
                return set_aside(state, format!("an entry from {author}: {damage}")).await.map(|()| None);
            }
        };
        let documents = updates.iter().filter(|update| update.is_document());
        let count = documents.clone().count() as u64;
        let names =
            documents.filter(|_| source == Source::Checkpoint).map(|update| update.name.clone()).collect();
        state.replica.progress.since_checkpoint += count;
        state.network.received += count;
        for (name, damage) in state.replica.merge(updates, source, &mut self.reading.told).await? {
            set_aside(state, format!("a change to {}/{} from {author}: {damage}", name.kind, name.id))
                .await?;
        }
        Ok(Some(names))
    }
}

async fn set_aside(state: &mut State, what: String) -> Result<(), StoreError> {
    let what = belfry_domain::text::one_line(&belfry_domain::text::clip(&what, 300, 1200));
    tracing::warn!("set aside {what}");
    state.replica.progress.has_gaps = true;
    let mut latest: Vec<String> = state.replica.local(SET_ASIDE).await?.unwrap_or_default();
    latest.insert(0, what);
    latest.truncate(SET_ASIDE_KEPT);
    state.replica.set_local(SET_ASIDE, Some(local_json(&latest)));
    Ok(())
}

/// Enough to show a pattern in `doctor`.
const SET_ASIDE_KEPT: usize = 20;
