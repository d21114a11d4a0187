//! What a member is sent. Each kind of news is read from the store only when the connection has room for it.

use std::{collections::VecDeque, time::Duration};

use belfry_sync_proto::{
    Cursor, Logged, Mail, Presence, Refusal, RelayFrame, Roster, Token, limits::MAIL_LEASE,
};

use super::{End, Member, Step, Topics, after, at_most};
use crate::store::{Account, Checkpoint, Db, Entry, Lease, Letter, START};

/// How far the device has got, and what it is owed.
pub(super) struct Feed {
    /// What may have changed in the store since it was last read.
    pub(super) stale: Topics,
    /// When a lease on the machines' mail runs out.
    pub(super) mail_due: Option<i64>,
    /// When the next device that this machine has added is overdue.
    pub(super) joiner_due: Option<i64>,
    place: Place,
    /// The log is known to reach this position.
    head: u64,
    roster_length: u32,
    presence: Vec<Presence>,
    view_sequence: u64,
    inbox_sequence: u64,
    /// This connection's appends that it has yet to see in the log, with their numbers.
    own: VecDeque<(Cursor, u64)>,
    /// Each ping, and the head when it came.
    pings: VecDeque<(u64, u64)>,
    queued: VecDeque<Token>,
    checkpoint_wanted: bool,
}

impl Feed {
    pub(super) fn new(cursor: Option<Cursor>, account: &Account, roster: &Roster) -> Self {
        let place = match (cursor, account.checkpoint) {
            (None, Some(checkpoint)) => Place::Checkpoint { checkpoint, index: 0 },
            _ => Place::Log(cursor.unwrap_or(START)),
        };
        Self {
            stale: Topics::all(),
            mail_due: None,
            joiner_due: None,
            place,
            head: account.head.position,
            roster_length: roster.length(),
            presence: Vec::new(),
            view_sequence: 0,
            inbox_sequence: 0,
            own: VecDeque::new(),
            pings: VecDeque::new(),
            queued: VecDeque::new(),
            checkpoint_wanted: false,
        }
    }

    pub(super) fn cursor(&self) -> Option<Cursor> {
        match self.place {
            Place::Log(cursor) => Some(cursor),
            Place::Checkpoint { .. } => None,
        }
    }

    pub(super) fn reach(&mut self, position: u64) {
        self.head = self.head.max(position);
    }

    pub(super) fn owe_acknowledgement(&mut self, cursor: Cursor, number: u64) -> Result<(), End> {
        owe(&mut self.own, (cursor, number))
    }

    /// Call with the head freshly read.
    pub(super) fn owe_pong(&mut self, nonce: u64) -> Result<(), End> {
        self.stale |= Topics::VIEWS | Topics::INBOX | Topics::SHARED_MAIL;
        owe(&mut self.pings, (nonce, self.head))
    }

    pub(super) fn owe_receipt(&mut self, command: Token) -> Result<(), End> {
        owe(&mut self.queued, command)
    }

    pub(super) fn want_checkpoint(&mut self) {
        self.checkpoint_wanted = true;
    }

    /// A ping waits only for the log as it was then, so a busy account cannot put its answer off for ever.
    fn is_behind(&self) -> bool {
        let target = self.pings.front().map_or(self.head, |&(_, head)| head);
        self.cursor().is_none_or(|cursor| cursor.position < target)
    }

    fn take(&mut self, topic: Topics) -> bool {
        let stale = self.stale.contains(topic);
        self.stale.remove(topic);
        stale
    }
}

impl Member {
    /// Forwards an entry from memory if it is the machine's next. Otherwise it will be read from the store.
    pub(super) fn offer(&mut self, step: &mut Step<'_>, entry: &Entry) {
        self.feed.reach(entry.cursor.position);
        let is_next = self.feed.cursor() == Some(entry.after);
        if self.is_machine
            && is_next
            && entry.sealed.roster_length <= self.feed.roster_length
            && step.has_room()
        {
            self.send_entries(step, std::slice::from_ref(entry));
        }
    }

    /// Sends what the device is owed, most urgent first, until there is nothing or no room.
    pub(super) async fn send_news(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        if self.feed.mail_due.take_if(|due| *due <= step.now).is_some() {
            self.feed.stale |= Topics::SHARED_MAIL;
        }
        if self.feed.joiner_due.take_if(|due| *due <= step.now).is_some() {
            self.feed.stale |= Topics::JOINERS;
        }
        // Even with no room: a device that has stopped reading is still shut out when it is removed.
        if self.feed.stale.contains(Topics::ACCOUNT) {
            self.refresh(step).await?;
        }
        while step.has_room() {
            if self.feed.roster_length < self.roster.length() {
                self.send_roster(step);
            } else if let Some(command) = self.feed.queued.pop_front() {
                step.send(RelayFrame::Queued(command));
            } else if self.feed.take(Topics::PRESENCE) {
                self.send_presence(step).await?;
            } else if !self.is_machine && self.feed.take(Topics::VIEWS) {
                self.send_view(step).await?;
            } else if self.is_machine && self.feed.take(Topics::JOINERS) {
                self.review_joiners(step).await?;
            } else if self.feed.take(Topics::INBOX) {
                self.send_inbox(step).await?;
            } else if self.is_machine && self.feed.is_behind() {
                self.send_stored(step).await?;
            } else if std::mem::take(&mut self.feed.checkpoint_wanted) {
                step.send(RelayFrame::CheckpointWanted);
            } else if self.is_machine && self.feed.take(Topics::SHARED_MAIL) {
                self.send_shared_mail(step).await?;
            } else if let Some((nonce, _)) = self.feed.pings.pop_front() {
                step.send(RelayFrame::Pong(nonce));
            } else {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn send_roster(&mut self, step: &mut Step<'_>) {
        self.feed.roster_length = self.roster.length();
        step.send(RelayFrame::Roster(self.roster.records().to_vec()));
    }

    /// Makes sure that the device has the roster that the next frame names, and is still in it.
    async fn introduce(&mut self, step: &mut Step<'_>, roster_length: u32) -> Result<(), End> {
        if roster_length > self.feed.roster_length {
            self.refresh(step).await?;
            self.send_roster(step);
        }
        Ok(())
    }

    async fn send_stored(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        match self.feed.place {
            Place::Checkpoint { checkpoint, index } => {
                let Checkpoint { upload, chunks, covers } = checkpoint;
                let chunk = step.store().db().await?.chunk(self.account.id, upload, index).await?;
                let Some(chunk) = chunk else { return Err(self.lost_place(step).await) };
                self.introduce(step, chunk.roster_length).await?;
                step.send(RelayFrame::Chunk { index, chunks, chunk, covers });
                let index = index + 1;
                self.feed.place =
                    if index < chunks { Place::Checkpoint { checkpoint, index } } else { Place::Log(covers) };
            }
            Place::Log(cursor) => {
                let most = step.relay.policy.entries_at_once;
                let entries = step.store().db().await?.entries(self.account.id, cursor, most).await?;
                let Some(last) = entries.last() else { return Err(self.lost_place(step).await) };
                self.introduce(step, last.sealed.roster_length).await?;
                self.send_entries(step, &entries);
            }
        }
        Ok(())
    }

    /// The next chunk or entry is not there: either the account is gone, or the log has moved on.
    async fn lost_place(&mut self, step: &mut Step<'_>) -> End {
        self.refresh(step).await.err().unwrap_or(Refusal::UnknownCursor.into())
    }

    fn send_entries(&mut self, step: &mut Step<'_>, entries: &[Entry]) {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return };
        let logged = |entry: &Entry| match self.feed.own.pop_front_if(|(cursor, _)| *cursor == entry.cursor) {
            Some((_, number)) => Logged::Yours(number),
            None => Logged::Entry(entry.sealed.clone()),
        };
        let entries = entries.iter().map(logged).collect();
        step.send(RelayFrame::Log { after: first.after.position, entries, cursor: last.cursor });
        self.feed.place = Place::Log(last.cursor);
    }

    async fn send_presence(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        let presence = step.store().db().await?.presence(self.account.id).await?;
        if presence != self.feed.presence {
            self.feed.presence.clone_from(&presence);
            step.send(RelayFrame::Presence(presence));
        }
        Ok(())
    }

    async fn send_view(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        let view = step.store().db().await?.next_view(self.account.id, self.feed.view_sequence).await?;
        let Some(view) = view else { return Ok(()) };
        self.introduce(step, view.sealed.roster_length).await?;
        step.send(RelayFrame::View { name: view.name, view: view.sealed });
        self.feed.view_sequence = view.sequence;
        self.feed.stale |= Topics::VIEWS;
        Ok(())
    }

    async fn send_inbox(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        let most = step.relay.policy.letters_at_once;
        let letters =
            step.store().db().await?.inbox(&self.connection, self.feed.inbox_sequence, most).await?;
        self.feed.inbox_sequence = letters.last().map_or(self.feed.inbox_sequence, |last| last.sequence);
        self.send_letters(step, letters, Topics::INBOX).await
    }

    async fn send_shared_mail(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        // Most often there is none, or another machine has it, and that takes no lock to find out.
        let lease = step.store().db().await?.lease(&self.connection).await?;
        if self.standing(lease, step.now) == Standing::Wait {
            return Ok(());
        }
        let mut db = step.store().begin().await?;
        let outcome = self.lease_mail(step, &mut db).await;
        let letters = db.finish(outcome).await?;
        self.send_letters(step, letters, Topics::SHARED_MAIL).await
    }

    async fn lease_mail(&mut self, step: &mut Step<'_>, db: &mut Db<'_>) -> Result<Vec<Letter>, End> {
        self.lock(step, db).await?;
        match self.standing(db.lease(&self.connection).await?, step.now) {
            Standing::Wait => return Ok(Vec::new()),
            Standing::TakeOver => db.revoke_leases(self.account.id).await?,
            Standing::Holder => {}
        }
        Ok(db
            .take_mail(&self.connection, after(step.now, MAIL_LEASE), step.relay.policy.letters_at_once)
            .await?)
    }

    /// Also notes when to look again.
    fn standing(&mut self, lease: Option<Lease>, now: i64) -> Standing {
        self.feed.mail_due = None;
        let Some(Lease { holder, until }) = lease else { return Standing::Wait };
        let is_holder = holder == Some(self.connection.id);
        let due = if is_holder { after(until, HOLDER_HANDICAP) } else { until };
        // A lease that ends too far ahead was made before the clock was set back.
        if holder.is_none() || due <= now || until > after(now, 2 * MAIL_LEASE) {
            return Standing::TakeOver;
        }
        self.feed.mail_due = Some(due);
        if is_holder { Standing::Holder } else { Standing::Wait }
    }

    /// After any letters, `topic` is looked at again for more.
    async fn send_letters(
        &mut self,
        step: &mut Step<'_>,
        letters: Vec<Letter>,
        topic: Topics,
    ) -> Result<(), End> {
        for Letter { id, mail, .. } in letters {
            match &mail {
                Mail::Command(sealed) | Mail::Result(sealed) | Mail::Dropped(sealed) => {
                    self.introduce(step, sealed.roster_length).await?;
                }
                Mail::Knock(_) | Mail::Outcomes(_) | Mail::Departure(_) | Mail::Absent(_) => {}
            }
            step.send(RelayFrame::Mail { id, mail });
            self.feed.stale |= topic;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Place {
    Checkpoint { checkpoint: Checkpoint, index: u32 },
    Log(Cursor),
}

/// What a machine may do about the mail that waits for any machine.
#[derive(PartialEq)]
enum Standing {
    Wait,
    Holder,
    TakeOver,
}

fn owe<T>(answers: &mut VecDeque<T>, answer: T) -> Result<(), End> {
    answers.push_back(answer);
    at_most(UNREAD_ANSWERS, answers.len(), "answers that the device has not read")
}

/// Several times the appends or commands that a device may have in flight.
const UNREAD_ANSWERS: usize = 1024;
/// A machine that has let its lease run out is offered the mail again only if no other has taken it by then.
const HOLDER_HANDICAP: Duration = Duration::from_secs(2);
