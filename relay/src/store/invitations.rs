//! Pairing mailboxes. Used and expired ones are kept for a while, so that a joiner hears which it was.

use belfry_sync_proto::{AccountId, Blob, DeviceId, Mail, Token, limits::OPEN_INVITATIONS};

use super::{Connection, Db, Result, db::Row};

pub(crate) struct Invitation {
    pub(crate) account: AccountId,
    pub(crate) inviter: DeviceId,
    pub(crate) expires_at: i64,
    pub(crate) used: bool,
    /// The device that has used it, and its latest connection.
    pub(crate) device: Option<DeviceId>,
    pub(crate) knocker: Option<Token>,
    pub(crate) answer: Option<Answer>,
}

/// A device that has knocked, and has never connected as a member.
pub(crate) struct Awaited {
    pub(crate) mailbox: Token,
    pub(crate) device: DeviceId,
    pub(crate) expires_at: i64,
}

/// The inviter's answer to a knock.
pub(crate) struct Answer {
    pub(crate) welcome: Blob,
    pub(crate) roster_length: u32,
}

impl Db<'_> {
    /// Opens a mailbox, unless it has been opened before. Past the limit, the oldest open one expires.
    pub(crate) async fn invite(&mut self, by: &Connection, mailbox: Token, expires_at: i64) -> Result<()> {
        let sequence = self.next_sequence(by.account).await?;
        let sql = "INSERT INTO invitations (mailbox, account, inviter, sequence, expires_at)
                   VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        self.execute(sql, &[&mailbox, &by.account, &by.device, &sequence, &expires_at]).await?;
        let sql = "UPDATE invitations SET expires_at = 0 WHERE account = $1 AND used = 0 AND sequence <= (
                       SELECT sequence FROM invitations WHERE account = $1 AND used = 0
                       ORDER BY sequence DESC LIMIT 1 OFFSET $2)";
        self.execute(sql, &[&by.account, &OPEN_INVITATIONS]).await?;
        let sql = "DELETE FROM invitations WHERE account = $1 AND sequence <= (
                       SELECT sequence FROM invitations WHERE account = $1 ORDER BY sequence DESC LIMIT 1 OFFSET $2)";
        self.execute(sql, &[&by.account, &INVITATIONS_KEPT]).await.map(drop)
    }

    pub(crate) async fn invitation(&mut self, mailbox: Token) -> Result<Option<Invitation>> {
        let sql = "SELECT account, inviter, expires_at, used, welcome, roster_length, device, knocker
                   FROM invitations WHERE mailbox = $1";
        let Some(row) = self.row(sql, &[&mailbox]).await? else { return Ok(None) };
        let answer = row.optional::<Vec<u8>>(4)?.zip(row.optional(5)?);
        Ok(Some(Invitation {
            account: row.get(0)?,
            inviter: row.get(1)?,
            expires_at: row.get(2)?,
            used: row.get::<u32>(3)? > 0,
            device: row.optional(6)?,
            knocker: row.optional(7)?,
            answer: answer.map(|(welcome, roster_length)| Answer { welcome: welcome.into(), roster_length }),
        }))
    }

    pub(crate) async fn use_invitation(
        &mut self,
        mailbox: Token,
        device: DeviceId,
        knocker: Token,
    ) -> Result<()> {
        let sql = "UPDATE invitations SET used = 1, device = $2, knocker = $3 WHERE mailbox = $1";
        self.execute(sql, &[&mailbox, &device, &knocker]).await.map(drop)
    }

    /// Keeps the inviter's first answer to a knock, and ends the knock's mail.
    pub(crate) async fn answer_knock(
        &mut self,
        by: &Connection,
        mailbox: Token,
        answer: Answer,
    ) -> Result<()> {
        let sql = "UPDATE invitations SET welcome = $4, roster_length = $5
                   WHERE mailbox = $1 AND account = $2 AND inviter = $3 AND used = 1 AND welcome IS NULL";
        let welcome = answer.welcome.to_vec();
        self.execute(sql, &[&mailbox, &by.account, &by.device, &welcome, &answer.roster_length]).await?;
        self.next_sequence(by.account).await?;
        let sql = "DELETE FROM mail WHERE account = $1 AND id = $2 AND recipient = $3
                   AND id NOT IN (SELECT mailbox FROM invitations WHERE mailbox = $2 AND given_up = 1)";
        self.execute(sql, &[&by.account, &mailbox, &by.device]).await.map(drop)
    }

    pub(crate) async fn awaited(&mut self, by: &Connection) -> Result<Vec<Awaited>> {
        let sql = "SELECT mailbox, device, expires_at FROM invitations
                   WHERE account = $1 AND inviter = $2 AND given_up = 0 AND device IS NOT NULL
                   AND device NOT IN (SELECT id FROM devices WHERE account = $1) ORDER BY sequence";
        let read =
            |row: &Row| Ok(Awaited { mailbox: row.get(0)?, device: row.get(1)?, expires_at: row.get(2)? });
        self.rows(sql, &[&by.account, &by.device]).await?.iter().map(read).collect()
    }

    /// Tells the inviter that the device has not come.
    pub(crate) async fn give_up(&mut self, by: &Connection, on: &Awaited) -> Result<()> {
        let sql = "UPDATE invitations SET given_up = 1, expires_at = 0, knocker = NULL WHERE mailbox = $1";
        self.execute(sql, &[&on.mailbox]).await?;
        self.collect_mail(by.account, by.device, on.mailbox).await?;
        self.post(by.account, on.mailbox, (None, Some(by.device)), &Mail::Absent(on.device)).await
    }

    /// Whether a machine has been told that the device has not come, and may be striking it off.
    pub(crate) async fn is_given_up(&mut self, account: AccountId, device: DeviceId) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM invitations JOIN mail ON mail.account = $1 AND mail.id = mailbox
                   WHERE invitations.account = $1 AND device = $2 AND given_up = 1";
        Ok(self.count(sql, &[&account, &device]).await? > 0)
    }

    /// Ends a removed machine's codes, and returns how many were open. Whoever is halfway in by one becomes
    /// overdue, for `heir` to strike off.
    pub(super) async fn cancel_invitations(
        &mut self,
        account: AccountId,
        inviter: DeviceId,
        heir: Option<DeviceId>,
        now: i64,
    ) -> Result<u32> {
        let sql = "SELECT COUNT(*) FROM invitations WHERE account = $1 AND inviter = $2 AND expires_at > $3
                   AND (used = 0 OR device NOT IN (SELECT id FROM devices WHERE account = $1))";
        let open = self.count(sql, &[&account, &inviter, &now]).await?;
        let sql = "DELETE FROM invitations WHERE account = $1 AND inviter = $2 AND used = 0";
        self.execute(sql, &[&account, &inviter]).await?;
        let sql = "UPDATE invitations SET inviter = $3, expires_at = 0, given_up = 0, welcome = NULL, knocker = NULL
                   WHERE account = $1 AND inviter = $2";
        self.execute(sql, &[&account, &inviter, &heir.unwrap_or(inviter)]).await?;
        Ok(open as u32)
    }
}

/// Enough to pair every device that an account may have, twice.
const INVITATIONS_KEPT: usize = 256;
