//! What a member sends. Every write is checked against the roster in the transaction that commits it.

use belfry_sync_proto::{
    Append, Cursor, DeviceFrame, Handled, Mail, Placement, Purpose, Refusal, RelayFrame, RosterError, Sealed,
    Signed, Token,
    limits::{COMMANDS_WAITING, ENTRY_BYTES, MAIL_BYTES, PAIRING_LIFETIME, VIEW_BYTES, VIEWS},
    push::{PushOrder, Route},
};

use super::{End, Member, Output, Step, Topics, after, at_most, malformed};
use crate::store::{Answer, Db, Entry, NewEntry, Upload};

#[derive(Default)]
pub(super) struct Writes {
    next_append: u64,
    upload: Option<Upload>,
    /// Set once an append has not fitted the quota. No later one is taken, or the log would have a gap.
    is_full: bool,
}

impl Member {
    pub(super) async fn receive(&mut self, step: &mut Step<'_>, frame: DeviceFrame) -> Result<(), End> {
        let from_viewer = matches!(frame, DeviceFrame::Command { .. } | DeviceFrame::Collected(_));
        match frame {
            DeviceFrame::Ping(nonce) => {
                self.refresh(step).await?;
                self.feed.owe_pong(nonce)
            }
            _ if from_viewer == self.is_machine => {
                Err(malformed("this kind of device may not send that frame"))
            }
            DeviceFrame::Append(append) => self.append(step, append).await,
            frame => {
                let mut db = step.store().begin().await?;
                let outcome = self.write(step, &mut db, frame).await;
                db.finish(outcome).await?.map_or(Ok(()), |refusal| Err(self.last_word(step, refusal)))
            }
        }
    }

    /// Ends a session whose account was full and no longer is. The appends that were passed over come again.
    pub(super) fn check_for_room(&self, step: &Step<'_>) -> Result<(), End> {
        if self.writes.is_full && self.account.bytes < self.quota(step) {
            return Err(Refusal::Unavailable("it has made room; connect again".into()).into());
        }
        Ok(())
    }

    async fn append(&mut self, step: &mut Step<'_>, append: Append) -> Result<(), End> {
        let Append { number, entry: sealed, mut pushes, handled } = append;
        if number < self.writes.next_append {
            return Ok(());
        } else if number > self.writes.next_append {
            return Err(malformed("an append was skipped"));
        }
        self.writes.next_append += 1;
        check_sizes(&sealed, &pushes, &handled)?;
        if sealed.roster_length > self.roster.length() {
            self.refresh(step).await?;
        }
        if !self.is_current(&sealed, Purpose::Entry)? {
            return Ok(());
        }
        for result in handled.iter().filter_map(|handled| handled.result.as_ref()) {
            self.check_author(result, Purpose::Result)?;
        }
        pushes.retain(|order| match order {
            PushOrder::Send(job) => job.device.is_none_or(|device| self.roster.member(device).is_some()),
            PushOrder::Cancel(_) => true,
        });
        if self.writes.is_full {
            return self.order_pushes_alone(step, &pushes).await;
        }

        let (account, roster_length) = (self.account.id, sealed.roster_length);
        let default_quota = step.relay.policy.quota_bytes;
        let entry = NewEntry { account, tag: step.fresh, sealed, moves: self.account.moves, default_quota };
        let entry = if pushes.is_empty() && handled.is_empty() {
            let outcome = step.store().append(entry, |entry| step.forward(account, entry)).await;
            // Machines that were sent an entry whose commit then failed find that their cursor is not in the log.
            outcome.inspect_err(|_| step.publish(account, Topics::ACCOUNT))?
        } else {
            let mut db = step.store().begin().await?;
            let outcome = self.append_with(step, &mut db, &entry, &pushes, handled).await;
            db.finish(outcome).await?.inspect(|entry| step.forward(account, entry))
        };
        match entry {
            Some(entry) => self.appended(step, entry, number).await,
            None => self.not_appended(step, roster_length, &pushes).await,
        }
    }

    async fn append_with(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        entry: &NewEntry,
        pushes: &[PushOrder],
        handled: Vec<Handled>,
    ) -> Result<Option<Entry>, End> {
        let Some(entry) = db.append(entry, |_| {}).await? else { return Ok(None) };
        self.order_pushes(step, db, pushes).await?;
        for handled in handled {
            db.end_mail(&self.connection, handled).await?;
        }
        self.announce(step, Topics::INBOX | Topics::SHARED_MAIL);
        Ok(Some(entry))
    }

    async fn appended(&mut self, step: &mut Step<'_>, entry: Entry, number: u64) -> Result<(), End> {
        self.feed.owe_acknowledgement(entry.cursor, number)?;
        self.offer(step, &entry);
        if entry.logged >= self.account.logged_at_request + self.growth_per_checkpoint(step) {
            if step.store().db().await?.request_checkpoint(&self.account).await? {
                self.feed.want_checkpoint();
            }
            self.feed.stale |= Topics::ACCOUNT;
        }
        Ok(())
    }

    /// Finds out why the store has not taken an entry. If the roster has not moved on, the account is full.
    async fn not_appended(
        &mut self,
        step: &mut Step<'_>,
        roster_length: u32,
        pushes: &[PushOrder],
    ) -> Result<(), End> {
        self.refresh(step).await?;
        if self.roster.length() != roster_length {
            return Ok(());
        }
        self.writes.is_full = true;
        self.check_for_room(step)?;
        step.send(RelayFrame::Full { quota: self.quota(step) });
        self.order_pushes_alone(step, pushes).await
    }

    /// A full account's questions still ring.
    async fn order_pushes_alone(&mut self, step: &mut Step<'_>, pushes: &[PushOrder]) -> Result<(), End> {
        if pushes.is_empty() {
            return Ok(());
        }
        let (mut db, roster_length) = (step.store().begin().await?, self.roster.length());
        let outcome = async {
            self.lock(step, &mut db).await?;
            // Otherwise one may be for a device that has just been removed, and they all come again.
            if self.roster.length() == roster_length {
                self.order_pushes(step, &mut db, pushes).await
            } else {
                Ok(())
            }
        }
        .await;
        db.finish(outcome).await
    }

    async fn order_pushes(
        &self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        pushes: &[PushOrder],
    ) -> Result<(), End> {
        if !pushes.is_empty() {
            db.order_pushes(self.account.id, pushes, step.relay.policy.holds_pushes, step.now).await?;
            step.outputs.push(Output::WakePushWorker);
        }
        Ok(())
    }

    /// Returns a refusal if the write, once committed, ends the session.
    async fn write(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        frame: DeviceFrame,
    ) -> Result<Option<Refusal>, End> {
        self.lock(step, db).await?;
        match frame {
            DeviceFrame::Extend(records) => self.extend(step, db, records).await?,
            DeviceFrame::Chunk { index, chunk } => self.stage(step, db, index, chunk).await?,
            DeviceFrame::Checkpoint { chunks, covers } => self.checkpoint(step, db, chunks, covers).await?,
            DeviceFrame::Invite { mailbox } => {
                db.invite(&self.connection, mailbox, after(step.now, PAIRING_LIFETIME)).await?;
            }
            DeviceFrame::Admit { mailbox, welcome } => {
                at_most(MAIL_BYTES, welcome.len(), "bytes in a welcome")?;
                let answer = Answer { welcome, roster_length: self.roster.length() };
                db.answer_knock(&self.connection, mailbox, answer).await?;
                step.publish(self.account.id, Topics::INBOX);
            }
            DeviceFrame::View { name, cursor, view } => self.view(step, db, &name, cursor, view).await?,
            DeviceFrame::Command { id, command } => self.command(step, db, id, command).await?,
            DeviceFrame::Collected(id) => {
                db.collect_mail(self.account.id, self.connection.device, id).await?
            }
            DeviceFrame::Move(notice) => return self.leave_notice(step, db, notice).await.map(Some),
            DeviceFrame::DeleteAccount => {
                db.delete_account(self.account.id).await?;
                step.publish(self.account.id, Topics::all());
                return Ok(Some(Refusal::AccountDeleted));
            }
            DeviceFrame::Hello(_)
            | DeviceFrame::Knock { .. }
            | DeviceFrame::Ping(_)
            | DeviceFrame::Append(_) => {
                return Err(malformed("the connection has had its hello"));
            }
        }
        Ok(None)
    }

    async fn extend(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        records: Vec<Signed>,
    ) -> Result<(), End> {
        let mut roster = (*self.roster).clone();
        match records.into_iter().try_for_each(|record| roster.push(record)) {
            Ok(()) => {
                db.extend_roster(&self.account, &roster, Some(self.connection.device), step.now).await?
            }
            Err(RosterError::OutOfOrder) => return Ok(()),
            Err(error) => return Err(malformed(error)),
        }
        self.announce(step, Topics::all());
        Ok(())
    }

    async fn stage(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        index: u32,
        chunk: Sealed,
    ) -> Result<(), End> {
        at_most(ENTRY_BYTES, chunk.body.len(), "bytes in a chunk")?;
        let is_current = self.is_current(&chunk, Purpose::Entry)?;
        let roster_length = chunk.roster_length;
        let continues =
            |upload: &Upload| is_current && (upload.chunks, upload.roster_length) == (index, roster_length);
        if let Some(void) = self.writes.upload.take_if(|upload| !continues(upload)) {
            db.drop_upload(self.account.id, void.id).await?;
        }
        if index == 0 && is_current && db.drop_abandoned_uploads(&self.account).await? < UPLOADS_AT_ONCE {
            self.writes.upload = Some(Upload { id: step.fresh, roster_length, chunks: 0, bytes: 0 });
        }
        // Twice the quota, since an account that is over it must still be able to make a checkpoint.
        let limit = self.quota(step).saturating_mul(2).saturating_add(ENTRY_BYTES as u64);
        let Some(upload) = &mut self.writes.upload else { return Ok(()) };
        db.stage_chunk(&self.connection, upload, &chunk).await?;
        at_most(limit as usize, upload.bytes as usize, "bytes in a checkpoint")
    }

    async fn checkpoint(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        chunks: u32,
        covers: Cursor,
    ) -> Result<(), End> {
        let Some(upload) = self.writes.upload.take() else { return Ok(()) };
        let is_whole = (upload.chunks, upload.roster_length) == (chunks, self.roster.length());
        let is_committed = match (is_whole, self.writes.is_full) {
            (false, _) => false,
            (true, false) => db.commit_checkpoint(&self.account, upload, covers).await?,
            // It may hold what the log lacks, so every machine must read it. That is worth some room.
            (true, true) => {
                let quota = self.quota(step);
                let fits = upload.bytes < quota - quota / 16 && covers == self.account.head;
                fits && db.replace_log(&self.account, upload, step.fresh).await?
            }
        };
        if !is_committed {
            return Ok(db.drop_upload(self.account.id, upload.id).await?);
        }
        self.announce(step, Topics::ACCOUNT);
        Ok(())
    }

    async fn view(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        name: &str,
        cursor: Cursor,
        view: Sealed,
    ) -> Result<(), End> {
        at_most(VIEW_BYTES, view.body.len(), "bytes in a view")?;
        at_most(VIEW_NAME_BYTES, name.len(), "bytes in a view's name")?;
        if name.contains(char::is_control) {
            return Err(malformed("a view's name holds a control character"));
        }
        let id = self.account.id;
        if self.is_current(&view, Purpose::View)?
            && (cursor == self.account.head || db.recognises(id, cursor).await?)
        {
            at_most(VIEWS, db.other_view_count(id, name).await? + 1, "views")?;
            db.put_view(id, name, cursor.position, &view).await?;
            step.publish(id, Topics::VIEWS);
        }
        Ok(())
    }

    async fn command(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        id: Token,
        command: Sealed,
    ) -> Result<(), End> {
        at_most(MAIL_BYTES, command.body.len(), "bytes in a command")?;
        self.check_author(&command, Purpose::Command)?;
        at_most(
            COMMANDS_WAITING,
            db.other_command_count(&self.connection, id).await? + 1,
            "commands waiting",
        )?;
        db.post(self.account.id, id, (Some(self.connection.device), None), &Mail::Command(command)).await?;
        step.publish(self.account.id, Topics::SHARED_MAIL);
        self.feed.owe_receipt(id)
    }

    async fn leave_notice(
        &mut self,
        step: &mut Step<'_>,
        db: &mut Db<'_>,
        notice: Signed,
    ) -> Result<Refusal, End> {
        at_most(NOTICE_BYTES, notice.body.len(), "bytes in a notice")?;
        let placement = Placement::verify(&notice, &self.roster).filter(|placement| placement.moves > 0);
        let moves = placement.ok_or_else(|| malformed("the notice of a move is not valid"))?.moves;
        if let Some(standing) = self.account.notice.clone().filter(|_| self.account.moves >= moves) {
            return Ok(Refusal::Moved(standing));
        }
        db.set_notice(self.account.id, Some((&notice, moves))).await?;
        step.publish(self.account.id, Topics::ACCOUNT);
        Ok(Refusal::Moved(notice))
    }

    fn last_word(&mut self, step: &mut Step<'_>, refusal: Refusal) -> End {
        if matches!(refusal, Refusal::Moved(_)) { self.shut_out(step, refusal) } else { refusal.into() }
    }

    /// Whether it is sealed under the roster as it stands, with a key that no removed device holds.
    fn is_current(&self, sealed: &Sealed, purpose: Purpose) -> Result<bool, End> {
        if sealed.roster_length != self.roster.length() || self.roster.needs_rotation() {
            return Ok(false);
        }
        self.check_author(sealed, purpose).map(|()| true)
    }

    fn check_author(&self, sealed: &Sealed, purpose: Purpose) -> Result<(), End> {
        let author =
            sealed.author(purpose, &self.roster).filter(|_| sealed.roster_length <= self.roster.length());
        match author {
            Some(seat) if seat.id == self.connection.device => Ok(()),
            _ => Err(malformed(
                "what it sealed names another device, or a roster that the relay does not have",
            )),
        }
    }

    fn quota(&self, step: &Step<'_>) -> u64 {
        self.account.quota.unwrap_or(step.relay.policy.quota_bytes)
    }

    /// The log may grow as large as the checkpoint, which keeps the cost of checkpoints in proportion to the
    /// writes. Near the quota they come sooner.
    fn growth_per_checkpoint(&self, step: &Step<'_>) -> u64 {
        let size = self.account.checkpoint_bytes;
        let room = self.quota(step).saturating_sub(size);
        size.max(step.relay.policy.checkpoint_floor_bytes).min((room / 2).max(size / 16))
    }
}

fn check_sizes(entry: &Sealed, pushes: &[PushOrder], handled: &[Handled]) -> Result<(), End> {
    at_most(ENTRY_BYTES, entry.body.len(), "bytes in an entry")?;
    at_most(ORDERS_PER_APPEND, pushes.len() + handled.len(), "pushes and pieces of mail in an append")?;
    for order in pushes {
        if let PushOrder::Send(job) = order {
            let (Route::Apns { token: address, .. }
            | Route::WebPush { endpoint: address }
            | Route::Bark { url: address }
            | Route::Ntfy { url: address }) = &job.route;
            at_most(PUSH_BYTES, job.payload.len() + address.len(), "bytes in a push")?;
        }
    }
    let mut results = handled.iter().filter_map(|handled| handled.result.as_ref());
    results.try_for_each(|result| at_most(MAIL_BYTES, result.body.len(), "bytes in a result"))
}

/// Only one checkpoint can win, so more uploads than this only waste the disk.
const UPLOADS_AT_ONCE: usize = 4;
/// A whole push queue's worth. It bounds the time for which one append holds the database.
const ORDERS_PER_APPEND: usize = 20_000;
/// A provider's 4 KiB payload, and an address three times as long.
const PUSH_BYTES: usize = 16 << 10;
const VIEW_NAME_BYTES: usize = 64;
/// Room for dozens of addresses.
const NOTICE_BYTES: usize = 16 << 10;
