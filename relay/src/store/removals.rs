//! What a removal entails: the device's mail and codes end, its remover is told, and no restore undoes it.

use belfry_sync_proto::{AccountId, Departure, DeviceId, Mail, Role, Roster, Token, digest};

use super::{Db, Result, Store, StoreError, accounts::head_of};

impl Store {
    /// The roster in the safe, unless the database's holds all of it.
    pub(crate) fn lost_roster(&self, account: AccountId, stored: Option<&Roster>) -> Result<Option<Roster>> {
        let kept = self.0.safe.records(account)?;
        if stored.map_or(&[][..], Roster::records).starts_with(&kept) {
            return Ok(None);
        }
        kept.try_into().map(Some).map_err(|_| StoreError::Damaged)
    }

    /// Gives a restored database the removals that it has lost, before any push for those devices is sent.
    pub(crate) async fn repeat_removals(&self, now: i64) -> Result<()> {
        for id in self.0.safe.accounts()? {
            let Some(account) = self.db().await?.account(id).await? else { continue };
            if self.0.safe.records(id)?.len() > account.roster_length as usize {
                let mut db = self.begin().await?;
                let outcome = self.repeat_removals_of(&mut db, id, now).await;
                db.finish(outcome).await?;
            }
        }
        Ok(())
    }

    /// Copies to the safe the removals after number `seen`, whichever relay took them. Returns the last number.
    pub(crate) async fn keep_removals(&self, seen: u64) -> Result<u64> {
        let mut db = self.db().await?;
        let latest = db.value("SELECT number FROM removal_count", &[]).await?.ok_or(StoreError::Damaged)?;
        // The count of a restored database has gone back.
        let seen = if latest < seen { 0 } else { seen };
        for row in db.rows("SELECT account, roster_length FROM removals WHERE number > $1", &[&seen]).await? {
            let (id, length): (AccountId, usize) = (row.get(0)?, row.get(1)?);
            if self.0.safe.records(id)?.len() >= length {
                continue;
            }
            let Some(account) = db.account(id).await? else { continue };
            // Reading a roster keeps it.
            if self.roster(&mut db, &account).await?.is_some_and(|roster| roster.removed().is_empty()) {
                let sql = "DELETE FROM removals WHERE account = $1 AND roster_length = $2";
                db.execute(sql, &[&id, &length]).await?;
            }
        }
        Ok(latest)
    }

    async fn repeat_removals_of(&self, db: &mut Db<'_>, id: AccountId, now: i64) -> Result<()> {
        let Some(account) = db.lock_account(id).await? else { return Ok(()) };
        let Some(stored) = self.roster(db, &account).await? else { return Ok(()) };
        match self.lost_roster(id, Some(&stored))? {
            Some(kept) if kept.records().starts_with(stored.records()) => {
                tracing::warn!(account = %id, "the database had lost a removal, which is now repeated");
                db.extend_roster(&account, &kept, None, now).await
            }
            _ => Ok(()),
        }
    }
}

impl Db<'_> {
    pub(crate) async fn record_start(&mut self, now: i64) -> Result<()> {
        self.execute("INSERT INTO starts VALUES ($1) ON CONFLICT DO NOTHING", &[&now]).await?;
        let sql = "DELETE FROM starts WHERE started_at <= (
                       SELECT started_at FROM starts ORDER BY started_at DESC LIMIT 1 OFFSET $1)";
        self.execute(sql, &[&STARTS_KEPT]).await.map(drop)
    }

    /// Ends all that a removed device had at the relay, and tells `witness` what that was.
    pub(super) async fn see_off(
        &mut self,
        roster: &Roster,
        device: DeviceId,
        witness: Option<DeviceId>,
        now: i64,
    ) -> Result<()> {
        let account = roster.account();
        let any_machine = roster.members().find(|seat| seat.member.role == Role::Machine).map(|seat| seat.id);
        let departure = Departure {
            device,
            time: now,
            connected_at: self.connected_at(account, device).await?,
            starts: self.values("SELECT started_at FROM starts ORDER BY started_at", &[]).await?,
            codes: self.cancel_invitations(account, device, witness.or(any_machine), now).await?,
        };
        let commands = self.take_commands(account, device).await?;
        for sql in BELONGINGS {
            self.execute(sql, &[&account, &device]).await?;
        }
        if witness.is_none() {
            return Ok(());
        }
        for (id, command) in commands {
            self.post(account, id, (None, witness), &Mail::Dropped(command)).await?;
        }
        // The device cannot foresee this id, and so cannot take it first for a command.
        let id = Token(digest("belfry departure", &[&head_of(roster).0, &device.0]).short());
        self.post(account, id, (None, witness), &Mail::Departure(departure)).await
    }

    /// Has the other relays copy the roster. It takes a lock that all accounts share, so it comes last.
    pub(super) async fn list_removal(&mut self, roster: &Roster) -> Result<()> {
        let number: Option<u64> =
            self.value("UPDATE removal_count SET number = number + 1 RETURNING number", &[]).await?;
        let sql = "INSERT INTO removals VALUES ($1, $2, $3)
                   ON CONFLICT (account) DO UPDATE SET roster_length = $2, number = $3";
        self.execute(sql, &[&roster.account(), &roster.length(), &number]).await.map(drop)
    }

    async fn connected_at(&mut self, account: AccountId, device: DeviceId) -> Result<Option<i64>> {
        let sql =
            "SELECT connected_at FROM devices WHERE account = $1 AND id = $2 AND connected_at IS NOT NULL";
        self.value(sql, &[&account, &device]).await
    }
}

const BELONGINGS: [&str; 3] = [
    "DELETE FROM pushes WHERE account = $1 AND device = $2",
    "DELETE FROM mail WHERE account = $1 AND recipient = $2",
    "DELETE FROM devices WHERE account = $1 AND id = $2",
];
/// An embedded relay starts with each command that needs it.
const STARTS_KEPT: usize = 256;
