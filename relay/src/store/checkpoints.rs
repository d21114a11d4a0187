//! Checkpoints: staged chunk by chunk, then committed whole.

use belfry_sync_proto::{AccountId, Cursor, Sealed, Token, encode};
use serde::{Deserialize, Serialize};

use super::{Account, Connection, Db, Result, log::ROW_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) upload: Token,
    pub(crate) chunks: u32,
    pub(crate) covers: Cursor,
}

/// The chunks that one connection has staged so far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Upload {
    pub(crate) id: Token,
    pub(crate) roster_length: u32,
    pub(crate) chunks: u32,
    pub(crate) bytes: u64,
}

impl Db<'_> {
    pub(crate) async fn chunk(
        &mut self,
        account: AccountId,
        upload: Token,
        index: u32,
    ) -> Result<Option<Sealed>> {
        let sql = "SELECT sealed FROM chunks WHERE account = $1 AND upload = $2 AND number = $3";
        self.row(sql, &[&account, &upload, &index]).await?.map(|row| row.decode(0)).transpose()
    }

    pub(crate) async fn stage_chunk(
        &mut self,
        by: &Connection,
        upload: &mut Upload,
        chunk: &Sealed,
    ) -> Result<()> {
        let bytes = encode(chunk);
        let sql = "INSERT INTO chunks VALUES ($1, $2, $3, $4, $5)";
        self.execute(sql, &[&by.account, &upload.id, &upload.chunks, &by.id, &bytes]).await?;
        upload.chunks += 1;
        upload.bytes += (bytes.len() + ROW_BYTES) as u64;
        Ok(())
    }

    /// Drops what the locked account's ended connections had staged, and returns how many uploads remain.
    pub(crate) async fn drop_abandoned_uploads(&mut self, account: &Account) -> Result<usize> {
        let committed = account.checkpoint.map(|checkpoint| checkpoint.upload);
        let sql = "DELETE FROM chunks WHERE account = $1 AND upload IS DISTINCT FROM $2
                   AND connection NOT IN (SELECT id FROM connections WHERE account = $1)";
        self.execute(sql, &[&account.id, &committed]).await?;
        let sql =
            "SELECT COUNT(*) FROM chunks WHERE account = $1 AND number = 0 AND upload IS DISTINCT FROM $2";
        self.count(sql, &[&account.id, &committed]).await
    }

    pub(crate) async fn drop_upload(&mut self, account: AccountId, upload: Token) -> Result<()> {
        self.execute("DELETE FROM chunks WHERE account = $1 AND upload = $2", &[&account, &upload])
            .await
            .map(drop)
    }

    /// Makes an upload the locked account's checkpoint, if it is whole and covers more than the present one.
    /// The log is dropped only through what that one covered, so a reader a little behind keeps its place.
    pub(crate) async fn commit_checkpoint(
        &mut self,
        account: &Account,
        upload: Upload,
        covers: Cursor,
    ) -> Result<bool> {
        let sql = "SELECT logged FROM entries WHERE account = $1 AND position = $2 AND tag = $3
                   AND $4 = (SELECT COUNT(*) FROM chunks WHERE account = $1 AND upload = $5)";
        let logged: Option<u64> = self
            .value(sql, &[&account.id, &covers.position, &covers.tag, &upload.chunks, &upload.id])
            .await?;
        if logged.is_none() || account.checkpoint.is_some_and(|old| old.covers.position >= covers.position) {
            return Ok(false);
        }
        let checkpoint = encode(&Checkpoint { upload: upload.id, chunks: upload.chunks, covers });
        let sql = "UPDATE accounts SET checkpoint = $2, checkpoint_bytes = $3, logged_at_checkpoint = $4,
                   logged_at_request = $4, sequence = sequence + 1 WHERE id = $1";
        self.execute(sql, &[&account.id, &checkpoint, &upload.bytes, &logged]).await?;
        if let Some(old) = account.checkpoint {
            self.drop_upload(account.id, old.upload).await?;
            let sql = "DELETE FROM entries WHERE account = $1 AND position <= $2";
            self.execute(sql, &[&account.id, &old.covers.position]).await?;
        }
        Ok(true)
    }

    /// Makes a whole upload all that the locked account has, at a place that no reader has reached.
    pub(crate) async fn replace_log(
        &mut self,
        account: &Account,
        upload: Upload,
        tag: Token,
    ) -> Result<bool> {
        let covers = Cursor { position: account.head.position + 1, tag };
        let checkpoint = encode(&Checkpoint { upload: upload.id, chunks: upload.chunks, covers });
        let sql = "UPDATE accounts SET head = $2, head_tag = $3, checkpoint = $4, checkpoint_bytes = $5,
                   logged_at_checkpoint = logged, logged_at_request = logged, sequence = sequence + 1
                   WHERE id = $1 AND $6 = (SELECT COUNT(*) FROM chunks WHERE account = $1 AND upload = $7)";
        let Upload { id, chunks, bytes, .. } = upload;
        if self
            .execute(sql, &[&account.id, &covers.position, &tag, &checkpoint, &bytes, &chunks, &id])
            .await?
            == 0
        {
            return Ok(false);
        }
        self.execute("DELETE FROM entries WHERE account = $1", &[&account.id]).await?;
        if let Some(old) = account.checkpoint {
            self.drop_upload(account.id, old.upload).await?;
        }
        Ok(true)
    }

    /// Notes that a checkpoint is asked for, unless another session has asked since `account` was read.
    pub(crate) async fn request_checkpoint(&mut self, account: &Account) -> Result<bool> {
        let sql = "UPDATE accounts SET logged_at_request = logged WHERE id = $1 AND logged_at_request = $2";
        Ok(self.execute(sql, &[&account.id, &account.logged_at_request]).await? > 0)
    }
}
