//! Accounts, their rosters and their notices of a move.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use belfry_sync_proto::{
    AccountId, Cursor, DeviceId, Digest, Placement, Role, Roster, RosterChange, Signed, encode,
};
use parking_lot::Mutex;

use super::{Checkpoint, Db, Result, START, Store, StoreError, db::Row};

/// An account's row, as of one moment.
#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) id: AccountId,
    pub(crate) roster_length: u32,
    pub(crate) roster_head: Digest,
    /// Where the account has gone, and the count of moves in that notice.
    pub(crate) notice: Option<Signed>,
    pub(crate) moves: u32,
    pub(crate) head: Cursor,
    pub(crate) quota: Option<u64>,
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) checkpoint_bytes: u64,
    /// Bytes ever appended when a checkpoint was last made or asked for.
    pub(crate) logged_at_request: u64,
    /// What counts against the quota: the checkpoint and the log since.
    pub(crate) bytes: u64,
}

/// What an operator may know of an account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountSummary {
    pub id: AccountId,
    pub created_at: i64,
    pub last_seen: Option<i64>,
    /// Members that have ever connected, and those connected now.
    pub devices: usize,
    pub online: usize,
    pub bytes: u64,
    /// In place of the relay's default.
    pub quota: Option<u64>,
    pub moved: bool,
}

impl Store {
    pub async fn accounts(&self) -> Result<Vec<AccountSummary>> {
        let sql = "SELECT id, created_at, (SELECT MAX(last_seen) FROM devices WHERE account = accounts.id),
                          (SELECT COUNT(*) FROM devices WHERE account = accounts.id),
                          (SELECT COUNT(DISTINCT device) FROM connections WHERE account = accounts.id),
                          checkpoint_bytes + logged - logged_at_checkpoint, quota, moves
                   FROM accounts ORDER BY created_at, id";
        let summary = |row: &Row| {
            Ok(AccountSummary {
                id: row.get(0)?,
                created_at: row.get(1)?,
                last_seen: row.optional(2)?,
                devices: row.get(3)?,
                online: row.get(4)?,
                bytes: row.get(5)?,
                quota: row.optional(6)?,
                moved: row.get::<u32>(7)? > 0,
            })
        };
        self.db().await?.rows(sql, &[]).await?.iter().map(summary).collect()
    }

    /// `None` returns the account to the relay's default.
    pub async fn set_quota(&self, account: AccountId, quota: Option<u64>) -> Result<()> {
        let sql = "UPDATE accounts SET quota = $2, sequence = sequence + 1 WHERE id = $1";
        self.db().await?.execute(sql, &[&account, &quota]).await.map(drop)
    }

    pub async fn delete_account(&self, account: AccountId) -> Result<()> {
        let mut db = self.begin().await?;
        let outcome = db.delete_account(account).await;
        db.finish(outcome).await
    }

    /// The account's roster: the one in `account`, or a later one. Its sessions share one verified copy.
    ///
    /// Its removals are in the safe before any device can be shown them.
    pub(crate) async fn roster(&self, db: &mut Db<'_>, account: &Account) -> Result<Option<Arc<Roster>>> {
        let known = self.0.rosters.get(account.id);
        if known.as_ref().is_some_and(|known| head_of(known) == account.roster_head) {
            return Ok(known);
        }
        let Some(row) = db.row("SELECT records FROM rosters WHERE account = $1", &[&account.id]).await?
        else {
            return Ok(None);
        };
        let records: Vec<Signed> = row.decode(0)?;
        let roster = match known {
            Some(known) => known.successor(&records),
            None => records.try_into(),
        };
        let roster = roster.map_err(|_| StoreError::Damaged)?;
        self.0.safe.keep(&roster).await?;
        Ok(Some(self.0.rosters.insert(roster)))
    }
}

macro_rules! select_account {
    ($lock:literal) => {
        concat!(
            "SELECT roster_length, roster_head, notice, moves, head, head_tag, quota, checkpoint, checkpoint_bytes,
                    logged_at_request, checkpoint_bytes + logged - logged_at_checkpoint
             FROM accounts WHERE id = $1 ",
            $lock
        )
    };
}

impl Db<'_> {
    pub(crate) async fn account(&mut self, id: AccountId) -> Result<Option<Account>> {
        self.row(select_account!(""), &[&id]).await?.map(|row| read_account(id, &row)).transpose()
    }

    /// Holds off the account's other writers until this transaction ends.
    pub(crate) async fn lock_account(&mut self, id: AccountId) -> Result<Option<Account>> {
        self.row(select_account!("FOR UPDATE"), &[&id]).await?.map(|row| read_account(id, &row)).transpose()
    }

    pub(crate) async fn was_deleted(&mut self, account: AccountId) -> Result<bool> {
        Ok(self.count("SELECT COUNT(*) FROM deleted_accounts WHERE id = $1", &[&account]).await? > 0)
    }

    pub(crate) async fn account_count(&mut self) -> Result<usize> {
        self.count("SELECT COUNT(*) FROM accounts", &[]).await
    }

    /// The rosters of the accounts that have not moved away.
    pub(crate) async fn resident_rosters(&mut self) -> Result<Vec<Roster>> {
        let sql = "SELECT records FROM rosters JOIN accounts ON id = account WHERE notice IS NULL";
        self.rows(sql, &[]).await?.iter().map(|row| row.decode(0)).collect()
    }

    /// Does nothing if the account is there already.
    pub(crate) async fn create_account(&mut self, roster: &Roster, now: i64) -> Result<()> {
        let id = roster.account();
        let sql = "INSERT INTO accounts (id, created_at, roster_length, roster_head, head_tag)
                   VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        if self.execute(sql, &[&id, &now, &roster.length(), &head_of(roster), &START.tag]).await? > 0 {
            self.execute("INSERT INTO rosters VALUES ($1, $2)", &[&id, &encode(&roster.records())]).await?;
            if !roster.removed().is_empty() {
                self.list_removal(roster).await?;
            }
        }
        Ok(())
    }

    /// Stores a roster that extends the locked account's, with what its new records entail. The machine that brought
    /// them, or else a removal's author, is told what each removed device left behind.
    pub(crate) async fn extend_roster(
        &mut self,
        account: &Account,
        roster: &Roster,
        brought_by: Option<DeviceId>,
        now: i64,
    ) -> Result<()> {
        let (id, mut has_removals) = (account.id, false);
        let is_machine =
            |device: &DeviceId| roster.member(*device).is_some_and(|member| member.role == Role::Machine);
        let sql =
            "UPDATE accounts SET roster_length = $2, roster_head = $3, sequence = sequence + 1 WHERE id = $1";
        self.execute(sql, &[&id, &roster.length(), &head_of(roster)]).await?;
        let sql = "UPDATE rosters SET records = $2 WHERE account = $1";
        self.execute(sql, &[&id, &encode(&roster.records())]).await?;
        for (author, change) in roster.changes().skip(account.roster_length as usize) {
            match change {
                RosterChange::Remove { device } => {
                    let witness = brought_by.into_iter().chain([author]).find(is_machine);
                    // Nobody was let in while the account lived elsewhere.
                    self.see_off(roster, *device, witness.filter(|_| account.notice.is_none()), now).await?;
                    has_removals = true;
                }
                RosterChange::Rotate { .. } => {
                    self.execute("DELETE FROM views WHERE account = $1", &[&id]).await?;
                }
                RosterChange::Create { .. } | RosterChange::Add { .. } => {}
            }
        }
        // Nobody would follow a notice whose author has been removed, so it would only lock them out.
        if account.notice.as_ref().is_some_and(|notice| Placement::verify(notice, roster).is_none()) {
            self.set_notice(id, None).await?;
        }
        if has_removals {
            self.list_removal(roster).await?;
        }
        Ok(())
    }

    pub(crate) async fn set_notice(
        &mut self,
        account: AccountId,
        notice: Option<(&Signed, u32)>,
    ) -> Result<()> {
        let (notice, moves) = notice.map_or((None, 0), |(notice, moves)| (Some(encode(notice)), moves));
        let sql = "UPDATE accounts SET notice = $2, moves = $3, sequence = sequence + 1 WHERE id = $1";
        self.execute(sql, &[&account, &notice, &moves]).await?;
        // A joiner may arrive at the other relay, so its absence here no longer shows anything.
        self.execute("DELETE FROM invitations WHERE account = $1", &[&account]).await.map(drop)
    }

    /// Keeps only the id, so that a machine that still holds the sign-up link does not bring the account back.
    pub(crate) async fn delete_account(&mut self, account: AccountId) -> Result<()> {
        self.execute("DELETE FROM accounts WHERE id = $1", &[&account]).await?;
        self.execute("INSERT INTO deleted_accounts VALUES ($1) ON CONFLICT DO NOTHING", &[&account]).await?;
        Ok(())
    }

    /// Counts a change to the account and locks it. `None` if the account is gone.
    pub(super) async fn next_sequence(&mut self, account: AccountId) -> Result<Option<u64>> {
        let sql = "UPDATE accounts SET sequence = sequence + 1 WHERE id = $1 RETURNING sequence";
        self.value(sql, &[&account]).await
    }
}

/// The rosters that some session holds.
#[derive(Default)]
pub(super) struct RosterCache(Mutex<(BTreeMap<AccountId, Weak<Roster>>, usize)>);

impl RosterCache {
    fn get(&self, account: AccountId) -> Option<Arc<Roster>> {
        self.0.lock().0.get(&account)?.upgrade()
    }

    fn insert(&self, roster: Roster) -> Arc<Roster> {
        let roster = Arc::new(roster);
        let (rosters, prune_at) = &mut *self.0.lock();
        if rosters.len() >= *prune_at {
            rosters.retain(|_, roster| roster.strong_count() > 0);
            *prune_at = 2 * rosters.len();
        }
        rosters.insert(roster.account(), Arc::downgrade(&roster));
        roster
    }
}

fn read_account(id: AccountId, row: &Row) -> Result<Account> {
    Ok(Account {
        id,
        roster_length: row.get(0)?,
        roster_head: row.get(1)?,
        notice: row.decode_optional(2)?,
        moves: row.get(3)?,
        head: Cursor { position: row.get(4)?, tag: row.get(5)? },
        quota: row.optional(6)?,
        checkpoint: row.decode_optional(7)?,
        checkpoint_bytes: row.get(8)?,
        logged_at_request: row.get(9)?,
        bytes: row.get(10)?,
    })
}

pub(super) fn head_of(roster: &Roster) -> Digest {
    roster.head_at(roster.length()).expect("a roster has a record")
}
