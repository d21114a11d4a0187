//! Each account's ordered log.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use belfry_sync_proto::{AccountId, Cursor, Sealed, Token, encode, limits::BATCH_BYTES};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Db, Result, Store, StoreError, db::Row};

/// An entry at its place in the log.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Where a reader must be for this to be its next entry.
    pub(crate) after: Cursor,
    pub(crate) cursor: Cursor,
    /// Bytes ever appended, this entry's included.
    pub(crate) logged: u64,
    pub(crate) sealed: Sealed,
}

/// An entry to append if it names the roster's head, the account has not moved on, and there is room.
pub(crate) struct NewEntry {
    pub(crate) account: AccountId,
    pub(crate) tag: Token,
    pub(crate) sealed: Sealed,
    /// The moves that its author knows of.
    pub(crate) moves: u32,
    pub(crate) default_quota: u64,
}

/// Before the first entry.
pub(crate) const START: Cursor = Cursor { position: 0, tag: Token([0; 16]) };

impl Store {
    /// Appends and commits, and calls `placed` as soon as the entry has its place in the log.
    ///
    /// On SQLite, entries that arrive during one commit share the next. A small one that comes alone is placed
    /// before its commit, while no session can read the database.
    pub(crate) async fn append(&self, entry: NewEntry, placed: impl Fn(&Entry)) -> Result<Option<Entry>> {
        let Appends { waiting, has_failed } = &self.0.appends;
        let may_hurry = entry.sealed.body.len() <= HURRIED_BYTES
            && waiting.lock().is_empty()
            && !has_failed.load(Relaxed);
        let outcome = match self.idle_sqlite().filter(|_| may_hurry) {
            Some(mut db) => db.append(&entry, placed).await,
            None => self.commit_append(entry).await.map(|appended| appended.inspect(placed)),
        };
        has_failed.store(outcome.is_err(), Relaxed);
        outcome
    }

    async fn commit_append(&self, entry: NewEntry) -> Result<Option<Entry>> {
        if self.is_shared() {
            return self.db().await?.append(&entry, |_| {}).await;
        }
        let (reply, mut outcome) = oneshot::channel();
        self.0.appends.waiting.lock().push((entry, reply));
        tokio::select! {
            biased;
            outcome = &mut outcome => return outcome.unwrap_or(Err(StoreError::Interrupted)),
            db = self.db() => {
                let db = db?;
                let (entries, replies): (Vec<_>, Vec<_>) = self.0.appends.waiting.lock().drain(..).unzip();
                let mut appended = append_group(db, &entries).await.map(Vec::into_iter);
                for reply in replies {
                    let _ = reply.send(appended.as_mut().map(|all| all.next().flatten()).map_err(|e| e.clone()));
                }
            }
        }
        outcome.await.unwrap_or(Err(StoreError::Interrupted))
    }
}

impl Db<'_> {
    /// The entry that takes an account past its quota is the last.
    pub(crate) async fn append(
        &mut self,
        entry: &NewEntry,
        placed: impl Fn(&Entry),
    ) -> Result<Option<Entry>> {
        let sql = "INSERT INTO entries (account, position, tag, previous_tag, logged, sealed)
                   SELECT id, head + 1, $2, head_tag, logged + $3, $4 FROM accounts
                   WHERE id = $1 AND roster_length = $5 AND moves <= $6
                       AND checkpoint_bytes + logged - logged_at_checkpoint < COALESCE(quota, $7)
                   FOR UPDATE
                   RETURNING position, previous_tag, logged";
        let NewEntry { account, tag, sealed, moves, default_quota } = entry;
        let bytes = encode(sealed);
        let size = bytes.len() + ROW_BYTES;
        let mut rows =
            self.stream(sql, &[account, tag, &size, &bytes, &sealed.roster_length, moves, default_quota]);
        let mut appended = None;
        while let Some(row) = rows.try_next().await? {
            placed(appended.insert(place(&row, *tag, sealed.clone())?));
        }
        Ok(appended)
    }

    /// The next entries, about a batch of them. Empty if the log does not continue from `cursor`.
    pub(crate) async fn entries(
        &mut self,
        account: AccountId,
        cursor: Cursor,
        most: u64,
    ) -> Result<Vec<Entry>> {
        let sql = "SELECT position, previous_tag, logged, tag, sealed FROM entries
                   WHERE account = $1 AND position > $2 AND position <= $3 AND logged < $4 + (
                       SELECT logged FROM entries WHERE account = $1 AND position = $5 AND previous_tag = $6)
                   ORDER BY position";
        let Cursor { position, tag } = cursor;
        let (first, last) = (position.saturating_add(1), position.saturating_add(most));
        let rows = self.rows(sql, &[&account, &position, &last, &BATCH_BYTES, &first, &tag]).await?;
        rows.iter().map(|row| place(row, row.get(3)?, row.decode(4)?)).collect()
    }

    /// Whether the log holds, or continues from, this place.
    pub(crate) async fn recognises(&mut self, account: AccountId, cursor: Cursor) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM entries WHERE account = $1 AND position IN ($2, $3)
                   AND $4 = CASE position WHEN $2 THEN tag ELSE previous_tag END";
        let next = cursor.position.saturating_add(1);
        Ok(self.count(sql, &[&account, &cursor.position, &next, &cursor.tag]).await? > 0)
    }
}

#[derive(Default)]
pub(super) struct Appends {
    waiting: Mutex<Vec<(NewEntry, Reply)>>,
    /// The last one has. Each reader of an entry that is never committed must read the whole log again.
    has_failed: AtomicBool,
}

type Reply = oneshot::Sender<Result<Option<Entry>>>;

async fn append_group(mut db: Db<'_>, entries: &[NewEntry]) -> Result<Vec<Option<Entry>>> {
    if entries.len() <= 1 {
        return append_each(&mut db, entries).await;
    }
    let mut db = db.begin_sqlite().await?;
    let outcome = append_each(&mut db, entries).await;
    db.finish(outcome).await
}

async fn append_each(db: &mut Db<'_>, entries: &[NewEntry]) -> Result<Vec<Option<Entry>>> {
    let mut appended = Vec::with_capacity(entries.len());
    for entry in entries {
        appended.push(db.append(entry, |_| {}).await?);
    }
    Ok(appended)
}

/// Reads a row that begins with the position, the previous tag and the bytes logged.
fn place(row: &Row, tag: Token, sealed: Sealed) -> Result<Entry> {
    let position: u64 = row.get(0)?;
    let after = Cursor { position: position - 1, tag: row.get(1)? };
    Ok(Entry { after, cursor: Cursor { position, tag }, logged: row.get(2)?, sealed })
}

/// Holds a few edits. A larger entry gains little, and is the likelier to find the disk full.
const HURRIED_BYTES: usize = 8 << 10;
/// About what a row and its index take besides the entry, so that tiny entries count for what they cost.
pub(super) const ROW_BYTES: usize = 100;
