//! Everything that the relay keeps, on SQLite or PostgreSQL. This is the only module with SQL.
//!
//! A transaction that writes to an account begins by locking its row, so an account's writes commit in one
//! order on both databases, and a transaction never waits for a lock while it holds one that comes later.

mod accounts;
mod checkpoints;
mod cluster;
mod connections;
mod db;
mod invitations;
mod log;
mod mail;
mod pushes;
mod removals;
mod safe;
mod schema;
mod views;

use std::{
    fs::OpenOptions,
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use belfry_sync_proto::{Blob, decode, encode};
use sqlx::{
    ConnectOptions, PgPool, SqliteConnection,
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteOwnedBuf},
};
use tokio::sync::Mutex;

use self::safe::{Rosters, Safe};
pub(crate) use self::{
    accounts::Account,
    checkpoints::{Checkpoint, Upload},
    cluster::Progress,
    connections::Connection,
    db::Db,
    invitations::{Answer, Awaited},
    log::{NewEntry, START},
    mail::{Lease, Letter},
    safe::copy_removals,
};
pub use self::{accounts::AccountSummary, log::Entry};

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle to the database. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the relay's database failed: {0}")]
    Database(Arc<sqlx::Error>),
    #[error("cannot connect to PostgreSQL: {0}; check that it is running, and the database URL")]
    Unreachable(String),
    #[error("the relay's disk is full; free some space on it")]
    Full,
    #[error("cannot open {}: {}", .0.display(), .1)]
    Open(PathBuf, Arc<io::Error>),
    #[error("the database URL is not valid; one reads postgres://USER:PASSWORD@HOST/DATABASE")]
    Url,
    #[error("a newer Belfry has written the relay's database, which is left as it is; upgrade Belfry")]
    Newer,
    #[error("the relay's database is damaged; restore a backup, or empty it and let the machines refill it")]
    Damaged,
    #[error("{} is damaged; restore it from a backup, or delete it and let the machines repeat its removals", .0.display())]
    DamagedRemovals(PathBuf),
    #[error("the relay stopped during a write")]
    Interrupted,
    #[error("this works only on SQLite; use PostgreSQL's own tools, such as pg_dump")]
    NeedsSqlite,
}

impl Store {
    /// Opens or creates a SQLite file, for its owner only. Removals are also kept in a folder beside it.
    pub async fn sqlite(path: &Path) -> Result<Self> {
        // SQLite gives its journal the permissions of this file.
        create_private(path, false)?;
        let options = SqliteConnectOptions::new().filename(path).busy_timeout(PATIENCE);
        let safe = Safe::in_data_folder(path.parent().unwrap_or(path));
        let store = Self::over_sqlite(options.disable_statement_logging().connect().await?, safe).await?;
        store.db().await?.script(DURABLE_SQLITE).await?;
        Ok(store)
    }

    /// Removals are also kept in the folder `data`.
    pub async fn postgres(url: &str, data: &Path) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(StoreError::Url);
        }
        let options =
            url.parse::<PgConnectOptions>().map_err(|_| StoreError::Url)?.disable_statement_logging();
        // A pool would retry until its timeout and hide the cause.
        let first = tokio::time::timeout(PATIENCE, options.connect()).await;
        let first = first.unwrap_or_else(|_| Err(sqlx::Error::Io(io::ErrorKind::TimedOut.into())));
        let first = first.map_err(|error| StoreError::Unreachable(error.to_string()))?;
        sqlx::Connection::close(first).await?;
        let pool = PgPoolOptions::new()
            .max_connections(POSTGRES_CONNECTIONS)
            .acquire_timeout(PATIENCE)
            .test_before_acquire(false)
            .before_acquire(|connection, state| {
                // One that was in use a moment ago is not worth a round trip. Others may have outlived the server.
                Box::pin(async move {
                    Ok(state.idle_for < TRUSTED_IDLE || sqlx::Connection::ping(connection).await.is_ok())
                })
            })
            .after_connect(|connection, _| {
                Box::pin(async { sqlx::Executor::execute(connection, DURABLE_POSTGRES).await.map(drop) })
            })
            .connect_lazy_with(options);
        Self::over(Backend::Postgres(pool), Safe::in_data_folder(data)).await
    }

    pub async fn in_memory() -> Result<Self> {
        Self::over_sqlite(memory(None).await?, Safe::in_memory(Rosters::new())).await
    }

    /// Opens what [`Store::snapshot`] returned, in memory.
    pub async fn from_snapshot(snapshot: &[u8]) -> Result<Self> {
        let (database, rosters) = read_snapshot(snapshot)?;
        Self::over_sqlite(memory(Some(&database)).await?, Safe::in_memory(rosters)).await
    }

    /// A store in memory with this one's removals, and with a snapshot's database or else an empty one.
    pub async fn with_database_of(&self, snapshot: Option<&[u8]>) -> Result<Self> {
        let database = snapshot.map(read_snapshot).transpose()?.map(|(database, _)| database);
        Self::over_sqlite(memory(database.as_deref()).await?, Safe::in_memory(self.0.safe.rosters()?)).await
    }

    /// A copy of all of an in-memory store, as of a whole data folder.
    pub async fn snapshot(&self) -> Result<Vec<u8>> {
        let Db::Sqlite(mut sqlite) = self.db().await? else { return Err(StoreError::NeedsSqlite) };
        let database = Blob::from(sqlite.connection.serialize(None).await?.to_vec());
        Ok(encode(&(database, self.0.safe.rosters()?)))
    }

    /// Runs a script behind the sessions' backs, as the simulator does to make commits fail.
    pub async fn tamper(&self, sql: &'static str) -> Result<()> {
        self.db().await?.script(sql).await
    }

    /// Writes a consistent copy of a SQLite store to a new file, while a relay may be using it.
    pub async fn copy_to(&self, path: &Path) -> Result<()> {
        if self.is_shared() {
            return Err(StoreError::NeedsSqlite);
        }
        let copy = create_private(path, true)?;
        self.db().await?.execute("VACUUM INTO $1", &[&&*path.to_string_lossy()]).await?;
        copy.sync_all().map_err(|error| StoreError::Open(path.into(), error.into()))
    }

    /// Whether other relays may be using the same database.
    pub fn is_shared(&self) -> bool {
        matches!(self.0.backend, Backend::Postgres(_))
    }

    pub(crate) async fn ping(&self) -> Result<()> {
        self.db().await?.count("SELECT COUNT(*) FROM migrations", &[]).await.map(drop)
    }

    /// A connection on which each statement commits by itself. On SQLite there is only one, so never hold two.
    pub(crate) async fn db(&self) -> Result<Db<'_>> {
        let mut db = match &self.0.backend {
            Backend::Sqlite(sqlite) => Db::Sqlite(sqlite.lock().await),
            Backend::Postgres(pool) => Db::Postgres(pool.acquire().await?),
        };
        db.abandon_transaction().await;
        Ok(db)
    }

    /// SQLite's connection, if nobody holds it or has left it in a transaction.
    fn idle_sqlite(&self) -> Option<Db<'_>> {
        let Backend::Sqlite(sqlite) = &self.0.backend else { return None };
        sqlite.try_lock().ok().filter(|sqlite| !sqlite.in_transaction).map(Db::Sqlite)
    }

    /// A transaction, to be ended with [`Db::finish`].
    pub(crate) async fn begin(&self) -> Result<Db<'_>> {
        match &self.0.backend {
            Backend::Sqlite(_) => self.db().await?.begin_sqlite().await,
            Backend::Postgres(pool) => Ok(Db::PostgresTransaction(pool.begin().await?)),
        }
    }

    async fn over_sqlite(connection: SqliteConnection, safe: Safe) -> Result<Self> {
        Self::over(Backend::Sqlite(Mutex::new(db::Sqlite { connection, in_transaction: false })), safe).await
    }

    async fn over(backend: Backend, safe: Safe) -> Result<Self> {
        let store =
            Self(Arc::new(Inner { backend, safe, rosters: Default::default(), appends: Default::default() }));
        store.migrate().await?;
        Ok(store)
    }
}

impl Db<'_> {
    pub(crate) async fn setting(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        self.value("SELECT value FROM settings WHERE name = $1", &[&name]).await
    }

    pub(crate) async fn set_setting(&mut self, name: &str, value: &[u8]) -> Result<()> {
        let sql = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.execute(sql, &[&name, &value.to_vec()]).await.map(drop)
    }

    /// Sets the value unless there is one, and returns the one that stands.
    pub(crate) async fn propose_setting(&mut self, name: &str, value: &[u8]) -> Result<Vec<u8>> {
        let sql = "INSERT INTO settings VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value";
        self.value(sql, &[&name, &value.to_vec()]).await?.ok_or(StoreError::Damaged)
    }

    async fn begin_sqlite(mut self) -> Result<Self> {
        if let Self::Sqlite(sqlite) = &mut self {
            sqlite.in_transaction = true;
        }
        self.execute("BEGIN IMMEDIATE", &[]).await?;
        Ok(self)
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(SQLITE_FULL | POSTGRES_DISK_FULL) => Self::Full,
            Some(SQLITE_CORRUPT | SQLITE_NOTADB) => Self::Damaged,
            _ => Self::Database(error.into()),
        }
    }
}

struct Inner {
    backend: Backend,
    safe: Safe,
    rosters: accounts::RosterCache,
    appends: log::Appends,
}

enum Backend {
    Sqlite(Mutex<db::Sqlite>),
    Postgres(PgPool),
}

async fn memory(database: Option<&[u8]>) -> Result<SqliteConnection> {
    let mut connection =
        SqliteConnectOptions::new().in_memory(true).disable_statement_logging().connect().await?;
    if let Some(database) = database {
        connection.deserialize(None, SqliteOwnedBuf::try_from(database)?, false).await?;
    }
    Ok(connection)
}

fn read_snapshot(snapshot: &[u8]) -> Result<(Blob, Rosters)> {
    decode(snapshot).map_err(|_| StoreError::Damaged)
}

fn create_private(path: &Path, must_be_new: bool) -> Result<std::fs::File> {
    let file = OpenOptions::new().append(true).create(true).create_new(must_be_new).mode(0o600).open(path);
    file.map_err(|error| StoreError::Open(path.into(), error.into()))
}

/// How long to wait for a connection or a lock before telling the device to try again.
const PATIENCE: Duration = Duration::from_secs(5);
const TRUSTED_IDLE: Duration = Duration::from_millis(500);
/// Five relays fit within PostgreSQL's default of 100 connections.
const POSTGRES_CONNECTIONS: u32 = 16;

const DURABLE_SQLITE: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                              PRAGMA journal_size_limit = 8388608; PRAGMA temp_store = MEMORY";
/// Commits are durable whatever the server's default, and a relay that hangs does not keep an account locked.
const DURABLE_POSTGRES: &str = "SET idle_in_transaction_session_timeout = '20s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

const SQLITE_CORRUPT: &str = "11";
const SQLITE_FULL: &str = "13";
const SQLITE_NOTADB: &str = "26";
const POSTGRES_DISK_FULL: &str = "53100";
