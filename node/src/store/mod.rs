//! The node's SQLite database, and all of its SQL.
//!
//! Every call to sqlx crosses to its worker thread and back, which costs more than a small statement. So
//! reads take many keys at once, and writes are gathered in a [`Batch`] that crosses once.

mod batch;
mod paging;
mod reads;

use std::path::Path;

use sqlx::{
    AssertSqlSafe, Connection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteLockingMode, SqliteOwnedBuf},
};

pub(crate) use self::batch::Batch;
pub use self::reads::Query;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the disk is full, so this was not saved here, though it may have reached the other machines; free some space"
    )]
    Full,
    #[error(
        "the data was written by a newer version of Belfry and is left as it is; upgrade Belfry to open it"
    )]
    Newer,
    #[error(
        "the database holds a damaged {0}; restore the home folder from a backup, or join again in a new one"
    )]
    Damaged(&'static str),
    #[error("the database failed: {0}")]
    Sqlite(sqlx::Error),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(SQLITE_FULL) => Self::Full,
            _ => Self::Sqlite(error),
        }
    }
}

/// A document's name.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Name {
    pub kind: String,
    pub id: String,
}

impl Name {
    pub fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned() }
    }
}

/// A document as it is stored, and as it is sent whole.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Record {
    pub(crate) summary: belfry_sync_proto::Blob,
    pub(crate) history: belfry_sync_proto::Blob,
}

pub struct Store {
    connection: SqliteConnection,
    in_transaction: bool,
}

impl Store {
    /// The caller holds the home's lock, so no other process has the file open.
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .locking_mode(SqliteLockingMode::Exclusive)
            .statement_cache_capacity(32);
        let mut store = Self::connect(&options).await?;
        store.migrate(DURABILITY).await?;
        Ok(store)
    }

    /// A database in memory: empty, or a copy of what [`Engine::image`](crate::Engine::image) returned.
    pub async fn in_memory(image: Option<&[u8]>) -> Result<Self, StoreError> {
        let options = SqliteConnectOptions::new().in_memory(true);
        let mut store = Self::connect(&options).await?;
        if let Some(image) = image {
            store.connection.deserialize(None, SqliteOwnedBuf::try_from(image)?, false).await?;
        }
        store.migrate("").await?;
        Ok(store)
    }

    pub(crate) async fn image(&mut self) -> Result<Vec<u8>, StoreError> {
        Ok(self.connection.serialize(None).await?.to_vec())
    }

    pub(crate) async fn tamper(&mut self, sql: &'static str) -> Result<(), StoreError> {
        sqlx::raw_sql(sql).execute(&mut self.connection).await?;
        Ok(())
    }

    pub(crate) async fn close(self) -> Result<(), StoreError> {
        Ok(self.connection.close().await?)
    }

    /// Makes a batch visible to this store's reads, but not yet durable.
    pub(crate) async fn stage(&mut self, batch: Batch) -> Result<(), StoreError> {
        self.run(batch, "").await
    }

    /// Makes a batch durable, with all that were staged before it.
    pub(crate) async fn commit(&mut self, batch: Batch) -> Result<(), StoreError> {
        self.run(batch, "COMMIT;").await?;
        self.in_transaction = false;
        Ok(())
    }

    pub(crate) fn has_staged(&self) -> bool {
        self.in_transaction
    }

    pub(crate) async fn roll_back(&mut self) {
        if std::mem::take(&mut self.in_transaction) {
            // This fails only if SQLite has rolled back by itself, as it may on a full disk.
            let _ = sqlx::raw_sql("ROLLBACK").execute(&mut self.connection).await;
        }
    }

    /// Gives free pages back to the file system and cached ones back to the allocator.
    pub(crate) async fn shrink(&mut self) -> Result<(), StoreError> {
        let sql = "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(RESTART); PRAGMA shrink_memory";
        sqlx::raw_sql(sql).execute(&mut self.connection).await?;
        Ok(())
    }

    async fn connect(options: &SqliteConnectOptions) -> Result<Self, StoreError> {
        Ok(Self { connection: SqliteConnection::connect_with(options).await?, in_transaction: false })
    }

    /// Checks the version before `pragmas`, since those write to the file.
    async fn migrate(&mut self, pragmas: &'static str) -> Result<(), StoreError> {
        let version: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut self.connection).await?;
        let mut sql = pragmas.to_owned();
        for (migration, reached) in
            MIGRATIONS.get(version as usize..).ok_or(StoreError::Newer)?.iter().zip(version + 1..)
        {
            sql += &format!("BEGIN; {migration} PRAGMA user_version = {reached}; COMMIT;");
        }
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connection).await?;
        Ok(())
    }

    async fn run(&mut self, batch: Batch, ending: &str) -> Result<(), StoreError> {
        let beginning = if std::mem::replace(&mut self.in_transaction, true) { "" } else { "BEGIN;" };
        for (sql, arguments) in batch.into_calls(beginning, ending) {
            sqlx::query_with(AssertSqlSafe(sql), arguments).execute(&mut self.connection).await?;
        }
        Ok(())
    }
}

/// Append only: a released migration never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql"), include_str!("schema-2.sql")];

/// `fullfsync` is what reaches the platter on macOS. `secure_delete` keeps old secrets out of free pages.
const DURABILITY: &str = "
    PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;";

const SQLITE_FULL: &str = "13";
