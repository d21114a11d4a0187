//! A member's session: what it knows of the account, and when that shuts it out.
//!
//! What the device sends is in [`writes`](super::writes), and what it is sent in [`feed`](super::feed).

use std::sync::Arc;

use belfry_sync_proto::{Cursor, DeviceId, Hello, Refusal, RelayFrame, Role, Roster};

use super::{End, Event, Input, Step, Topics, feed::Feed, writes::Writes};
use crate::store::{Account, Connection, Db, StoreError};

pub(super) struct Member {
    pub(super) connection: Connection,
    pub(super) is_machine: bool,
    /// The moves that the device knew of when it connected.
    pub(super) moves: u32,
    /// As last read. Every write checks it again.
    pub(super) account: Account,
    pub(super) roster: Arc<Roster>,
    pub(super) feed: Feed,
    pub(super) writes: Writes,
}

impl Member {
    /// Answers an authentic hello with the roster, and with a refusal if that is due.
    pub(super) fn welcome(
        step: &mut Step<'_>,
        connection: Connection,
        role: Role,
        hello: &Hello,
        account: Account,
        roster: Arc<Roster>,
    ) -> Result<Self, End> {
        step.send(RelayFrame::Roster(roster.records().to_vec()));
        judge(&account, &roster, hello.device, hello.moves)?;
        step.subscribe(account.id);
        step.publish(account.id, Topics::PRESENCE);
        let feed = Feed::new(hello.cursor, &account, &roster);
        let is_machine = role == Role::Machine;
        Ok(Self {
            connection,
            is_machine,
            moves: hello.moves,
            account,
            roster,
            feed,
            writes: Writes::default(),
        })
    }

    pub(super) async fn handle(&mut self, step: &mut Step<'_>, input: Input) -> Result<(), End> {
        match input {
            Input::Frame(frame) => self.receive(step, frame).await?,
            Input::Event(Event::Appended(entry)) => self.offer(step, &entry),
            Input::Event(Event::Head(position)) => self.feed.reach(position),
            Input::Event(Event::Changed(topics)) => self.feed.stale |= topics,
            _ => {}
        }
        self.send_news(step).await
    }

    pub(super) fn deadline(&self) -> Option<i64> {
        self.feed.mail_due.into_iter().chain(self.feed.joiner_due).min()
    }

    pub(super) async fn leave(self, step: &mut Step<'_>) -> Result<(), StoreError> {
        for account in step.relay.detach(Some(self.connection), step.now).await? {
            step.publish(account, Topics::PRESENCE | Topics::SHARED_MAIL);
        }
        Ok(())
    }

    pub(super) async fn refresh(&mut self, step: &mut Step<'_>) -> Result<(), End> {
        let mut db = step.store().db().await?;
        let account = db.account(self.account.id).await?;
        self.observe(step, &mut db, account).await
    }

    /// Begins a write: until the transaction ends, the device stays a member and `self` stays current.
    pub(super) async fn lock(&mut self, step: &mut Step<'_>, db: &mut Db<'_>) -> Result<(), End> {
        let account = db.lock_account(self.account.id).await?;
        self.observe(step, db, account).await
    }

    /// Tells this session and the account's others what has changed.
    pub(super) fn announce(&mut self, step: &mut Step<'_>, topics: Topics) {
        self.feed.stale |= topics;
        step.publish(self.account.id, topics);
    }

    /// Ends the session with a refusal that the roster proves.
    pub(super) fn shut_out(&mut self, step: &mut Step<'_>, refusal: Refusal) -> End {
        self.send_roster(step);
        refusal.into()
    }

    async fn observe(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        account: Option<Account>,
    ) -> Result<(), End> {
        let Some(account) = account else {
            let deleted = db.was_deleted(self.account.id).await?;
            return Err(if deleted { Refusal::AccountDeleted.into() } else { restored() });
        };
        let roster = step.store().roster(db, &account).await?.ok_or(Refusal::AccountDeleted)?;
        if roster.head_at(self.roster.length()) != self.roster.head_at(self.roster.length()) {
            return Err(restored());
        }
        // A notice that is left while the device is connected ends its session, whatever it knew.
        let moves = if account.moves > self.account.moves { 0 } else { self.moves };
        (self.account, self.roster) = (account, roster);
        if let Err(refusal) = judge(&self.account, &self.roster, self.connection.device, moves) {
            return Err(self.shut_out(step, refusal));
        }
        self.check_for_room(step)?;
        self.feed.stale.remove(Topics::ACCOUNT);
        self.feed.reach(self.account.head.position);
        if self.is_machine && self.feed.cursor().is_some_and(|cursor| is_astray(cursor, self.account.head)) {
            return Err(Refusal::UnknownCursor.into());
        }
        Ok(())
    }
}

/// Whether a device that knows of so many moves may be connected.
pub(super) fn judge(account: &Account, roster: &Roster, device: DeviceId, moves: u32) -> Result<(), Refusal> {
    match &account.notice {
        _ if roster.member(device).is_none() => Err(Refusal::NotAMember),
        Some(notice) if account.moves > moves => Err(Refusal::Moved(notice.clone())),
        _ => Ok(()),
    }
}

/// A cursor that is behind the head is checked by the read that follows.
fn is_astray(cursor: Cursor, head: Cursor) -> bool {
    cursor.position >= head.position && cursor != head
}

/// The device's next hello repairs what the database has lost.
fn restored() -> End {
    Refusal::Unavailable("its database has been restored".into()).into()
}
