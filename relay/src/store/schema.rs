//! Migrations. A released one is never edited: a change is a new one at the end of the list.

use super::{Db, Result, Store, StoreError};

impl Store {
    pub(super) async fn migrate(&self) -> Result<()> {
        if !self.is_shared() {
            let mut db = self.db().await?;
            if db.count("PRAGMA page_count", &[]).await? == 0 {
                // So that the file shrinks when the log is dropped. It can be set only before the first table.
                db.script("PRAGMA auto_vacuum = FULL").await?;
            }
        }
        let mut db = self.begin().await?;
        let outcome = apply(&mut db, self.is_shared()).await;
        db.finish(outcome).await
    }
}

async fn apply(db: &mut Db<'_>, postgres: bool) -> Result<()> {
    if postgres {
        // Relays that start together take turns. The key is "belfry" in ASCII.
        db.script("SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock(108187044704889)")
            .await?;
    }
    db.script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
    let applied = db.count("SELECT COALESCE(MAX(version), 0) FROM migrations", &[]).await?;
    for (migration, version) in MIGRATIONS.get(applied..).ok_or(StoreError::Newer)?.iter().zip(applied + 1..)
    {
        db.script(migration.both).await?;
        db.script(if postgres { migration.postgres } else { migration.sqlite }).await?;
        db.execute("INSERT INTO migrations VALUES ($1)", &[&version]).await?;
    }
    Ok(())
}

struct Migration {
    both: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

const MIGRATIONS: &[Migration] = &[
    Migration {
        both: include_str!("migrations/1.sql"),
        sqlite: include_str!("migrations/1.sqlite.sql"),
        postgres: include_str!("migrations/1.postgres.sql"),
    },
    Migration { both: include_str!("migrations/2.sql"), sqlite: "", postgres: "" },
];
