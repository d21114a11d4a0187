//! Mail: addressed to one device, or leased to whichever machine is connected.

use belfry_sync_proto::{
    AccountId, DeviceId, Handled, Mail, Sealed, Token, encode, limits::COMMANDS_WAITING,
};

use super::{Connection, Db, Result, db::Row};

pub(crate) struct Letter {
    pub(crate) sequence: u64,
    pub(crate) id: Token,
    pub(crate) mail: Mail,
}

/// The claim on the oldest mail for any machine. Its holder gets all later mail too, which keeps the order.
pub(crate) struct Lease {
    pub(crate) holder: Option<Token>,
    pub(crate) until: i64,
}

impl Db<'_> {
    /// Does nothing if the account has mail with this id.
    pub(crate) async fn post(
        &mut self,
        account: AccountId,
        id: Token,
        (sender, recipient): (Option<DeviceId>, Option<DeviceId>),
        mail: &Mail,
    ) -> Result<()> {
        let Some(sequence) = self.next_sequence(account).await? else { return Ok(()) };
        let sql = "INSERT INTO mail (account, id, sequence, sender, recipient, body)
                   VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
        self.execute(sql, &[&account, &id, &sequence, &sender, &recipient, &encode(mail)]).await?;
        if sender.is_none() && recipient.is_none() && sequence > OUTCOMES_KEPT {
            let sql = "DELETE FROM mail WHERE account = $1 AND recipient IS NULL AND sender IS NULL AND sequence < $2";
            self.execute(sql, &[&account, &(sequence - OUTCOMES_KEPT)]).await?;
        }
        Ok(())
    }

    /// How many commands of this device's wait for a machine, apart from `id`.
    pub(crate) async fn other_command_count(&mut self, of: &Connection, id: Token) -> Result<usize> {
        let sql =
            "SELECT COUNT(*) FROM mail WHERE account = $1 AND recipient IS NULL AND sender = $2 AND id <> $3";
        self.count(sql, &[&of.account, &of.device, &id]).await
    }

    /// Ends mail that a machine has dealt with. A command's result then waits for its sender.
    pub(crate) async fn end_mail(&mut self, by: &Connection, handled: Handled) -> Result<()> {
        let sql = "DELETE FROM mail WHERE account = $1 AND id = $2 AND (recipient IS NULL OR recipient = $3)
                   RETURNING sender";
        let ended = self.row(sql, &[&by.account, &handled.id, &by.device]).await?;
        let sender: Option<DeviceId> = ended.map(|row| row.optional(0)).transpose()?.flatten();
        let (Some(sender), Some(result)) = (sender, handled.result) else { return Ok(()) };
        self.post(by.account, handled.id, (None, Some(sender)), &Mail::Result(result)).await?;
        let sql = "DELETE FROM mail WHERE account = $1 AND recipient = $2 AND sequence <= (SELECT sequence FROM mail
                   WHERE account = $1 AND recipient = $2 ORDER BY sequence DESC LIMIT 1 OFFSET $3)";
        self.execute(sql, &[&by.account, &sender, &COMMANDS_WAITING]).await.map(drop)
    }

    pub(crate) async fn collect_mail(
        &mut self,
        account: AccountId,
        recipient: DeviceId,
        id: Token,
    ) -> Result<()> {
        let sql = "DELETE FROM mail WHERE account = $1 AND id = $2 AND recipient = $3";
        self.execute(sql, &[&account, &id, &recipient]).await.map(drop)
    }

    /// Deletes the commands of this device's that wait for a machine, and returns them in order.
    pub(super) async fn take_commands(
        &mut self,
        account: AccountId,
        sender: DeviceId,
    ) -> Result<Vec<(Token, Sealed)>> {
        let sql = "DELETE FROM mail WHERE account = $1 AND sender = $2 RETURNING sequence, id, body";
        let mut letters = letters(&self.rows(sql, &[&account, &sender]).await?)?;
        letters.sort_by_key(|letter| letter.sequence);
        let commands = letters.into_iter().filter_map(|letter| match letter.mail {
            Mail::Command(command) => Some((letter.id, command)),
            _ => None,
        });
        Ok(commands.collect())
    }

    /// The next mail that is addressed to this device.
    pub(crate) async fn inbox(&mut self, of: &Connection, sequence: u64, most: usize) -> Result<Vec<Letter>> {
        let sql =
            "SELECT sequence, id, body FROM mail WHERE account = $1 AND recipient = $2 AND sequence > $3
                   ORDER BY sequence LIMIT $4";
        letters(&self.rows(sql, &[&of.account, &of.device, &sequence, &most]).await?)
    }

    /// `None` if no mail waits for a machine, or this one has connected again: its earlier connection is then
    /// most likely dead, and would keep the mail waiting.
    pub(crate) async fn lease(&mut self, to: &Connection) -> Result<Option<Lease>> {
        let sql = "SELECT holder, held_until FROM mail WHERE account = $1 AND recipient IS NULL AND $3 = (
                       SELECT id FROM connections WHERE account = $1 AND device = $2 ORDER BY sequence DESC LIMIT 1)
                   ORDER BY sequence LIMIT 1";
        let Some(row) = self.row(sql, &[&to.account, &to.device, &to.id]).await? else { return Ok(None) };
        Ok(Some(Lease { holder: row.optional(0)?, until: row.get(1)? }))
    }

    pub(crate) async fn revoke_leases(&mut self, account: AccountId) -> Result<()> {
        let sql = "UPDATE mail SET holder = NULL, held_until = 0 WHERE account = $1 AND holder IS NOT NULL";
        self.execute(sql, &[&account]).await.map(drop)
    }

    /// Leases the next mail that nobody holds.
    pub(crate) async fn take_mail(
        &mut self,
        by: &Connection,
        until: i64,
        most: usize,
    ) -> Result<Vec<Letter>> {
        let sql = "UPDATE mail SET holder = $2, held_until = $3 WHERE account = $1 AND id IN (
                       SELECT id FROM mail WHERE account = $1 AND recipient IS NULL AND holder IS NULL
                       ORDER BY sequence LIMIT $4)
                   RETURNING sequence, id, body";
        let mut letters = letters(&self.rows(sql, &[&by.account, &by.id, &until, &most]).await?)?;
        letters.sort_by_key(|letter| letter.sequence);
        Ok(letters)
    }
}

fn letters(rows: &[Row]) -> Result<Vec<Letter>> {
    rows.iter()
        .map(|row| Ok(Letter { sequence: row.get(0)?, id: row.get(1)?, mail: row.decode(2)? }))
        .collect()
}

/// Push outcomes that no machine has taken are dropped after this many later changes: two for each of a full
/// queue's jobs, and room to spare.
const OUTCOMES_KEPT: u64 = 100_000;
