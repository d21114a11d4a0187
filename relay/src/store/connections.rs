//! Who is connected, and to which of the relays that share the database.

use belfry_sync_proto::{AccountId, DeviceId, Presence, Token};

use super::{Db, Result, Store, db::Row};

/// One member's session.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Connection {
    pub(crate) id: Token,
    pub(crate) account: AccountId,
    pub(crate) device: DeviceId,
}

impl Store {
    /// Ends, in the database, the connections of relays that are no longer listed. Returns their accounts.
    pub(crate) async fn detach_orphans(&self, now: i64) -> Result<Vec<AccountId>> {
        let sql = "SELECT id, account, device FROM connections WHERE relay NOT IN (SELECT id FROM relays)";
        let read = |row: &Row| Ok(Connection { id: row.get(0)?, account: row.get(1)?, device: row.get(2)? });
        let mut orphans: Vec<_> =
            self.db().await?.rows(sql, &[]).await?.iter().map(read).collect::<Result<_>>()?;
        self.detach(&mut orphans, now).await
    }

    /// Ends connections, with their leases and uploads. Returns their accounts.
    pub(crate) async fn detach(&self, connections: &mut [Connection], now: i64) -> Result<Vec<AccountId>> {
        // Accounts are always locked in the order of their ids.
        connections.sort_by_key(|connection| connection.account);
        for group in connections.chunks(DETACHED_AT_ONCE) {
            let mut db = self.begin().await?;
            let outcome = async {
                for connection in group {
                    db.detach(connection, now).await?;
                }
                Result::<()>::Ok(())
            }
            .await;
            db.finish(outcome).await?;
        }
        Ok(connections.chunk_by(|a, b| a.account == b.account).map(|group| group[0].account).collect())
    }
}

impl Db<'_> {
    pub(crate) async fn connection_count(&mut self, of: &Connection) -> Result<usize> {
        let sql = "SELECT COUNT(*) FROM connections WHERE account = $1 AND device = $2";
        self.count(sql, &[&of.account, &of.device]).await
    }

    pub(crate) async fn attach(&mut self, connection: &Connection, relay: Token, now: i64) -> Result<()> {
        let Connection { id, account, device } = connection;
        let sequence = self.next_sequence(*account).await?;
        let sql = "INSERT INTO connections VALUES ($1, $2, $3, $4, $5)";
        self.execute(sql, &[id, account, device, &relay, &sequence]).await?;
        let sql = "UPDATE mail SET holder = NULL, held_until = 0 WHERE account = $1
                   AND holder IN (SELECT id FROM connections WHERE account = $1 AND device = $2)";
        self.execute(sql, &[account, device]).await?;
        let sql = "INSERT INTO devices VALUES ($1, $2, $3, $3)
                   ON CONFLICT (account, id) DO UPDATE SET last_seen = $3, connected_at = $3";
        self.execute(sql, &[account, device, &now]).await.map(drop)
    }

    pub(crate) async fn presence(&mut self, account: AccountId) -> Result<Vec<Presence>> {
        let sql = "SELECT id, (SELECT COUNT(*) FROM connections WHERE account = $1 AND device = devices.id), last_seen
                   FROM devices WHERE account = $1 ORDER BY id";
        let read = |row: &Row| {
            Ok(Presence { device: row.get(0)?, online: row.get::<u32>(1)? > 0, last_seen: row.get(2)? })
        };
        self.rows(sql, &[&account]).await?.iter().map(read).collect()
    }

    async fn detach(&mut self, connection: &Connection, now: i64) -> Result<()> {
        let Some(account) = self.lock_account(connection.account).await? else { return Ok(()) };
        self.next_sequence(account.id).await?;
        self.execute("DELETE FROM connections WHERE id = $1", &[&connection.id]).await?;
        let sql = "UPDATE devices SET last_seen = $3 WHERE account = $1 AND id = $2";
        self.execute(sql, &[&account.id, &connection.device, &now]).await?;
        let sql = "UPDATE mail SET holder = NULL, held_until = 0 WHERE account = $1 AND holder = $2";
        self.execute(sql, &[&account.id, &connection.id]).await?;
        self.drop_abandoned_uploads(&account).await.map(drop)
    }
}

/// Keeps each transaction short when a relay with many devices has died.
const DETACHED_AT_ONCE: usize = 64;
