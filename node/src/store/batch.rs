//! Writes, gathered into as few calls as stay cheap to prepare.

use std::sync::Arc;

use belfry_domain::{Stamp, kinds::Filing};
use sqlx::{Arguments, Encode, Sqlite, Type, sqlite::SqliteArguments};

use super::{Name, Record};

#[derive(Default)]
pub(crate) struct Batch {
    full: Vec<(String, SqliteArguments)>,
    sql: String,
    arguments: SqliteArguments,
}

impl Batch {
    pub(crate) fn put_documents(&mut self, documents: &[(&Name, Filing, Record)]) {
        let filing =
            "shelf = excluded.shelf, rank = excluded.rank, tag = excluded.tag, machine = excluded.machine,";
        self.upsert_documents(documents, filing);
    }

    /// For documents that stay filed as they are, which spares writing the indexes.
    pub(crate) fn rewrite_documents(&mut self, documents: &[(&Name, Filing, Record)]) {
        self.upsert_documents(documents, "");
    }

    pub(crate) fn erase_documents(&mut self, names: &[&Name]) {
        let head = "DELETE FROM documents WHERE (kind, id) IN (SELECT column1, column2 FROM (VALUES";
        self.rows((head, "(?,?)", "))"), names, |batch, name| _ = batch.bind_name(name));
    }

    pub(crate) fn raise_horizon(&mut self, stamps: &[Stamp]) {
        let tail = "ON CONFLICT DO UPDATE SET micros = max(micros, excluded.micros)";
        self.rows(("INSERT INTO horizon VALUES", "(?,?)", tail), stamps, |batch, stamp| {
            batch.bind(stamp.writer as i64).bind(stamp.micros as i64);
        });
    }

    pub(crate) fn put_parcel(&mut self, number: u64, parcel: Vec<u8>) {
        self.statement("INSERT INTO outbox VALUES (?,?)").bind(number as i64).bind(parcel);
    }

    pub(crate) fn drop_parcels_before(&mut self, number: u64) {
        self.statement("DELETE FROM outbox WHERE number < ?").bind(number as i64);
    }

    pub(crate) fn owe_everything(&mut self) {
        self.statement("INSERT OR IGNORE INTO owed SELECT kind, id FROM documents");
    }

    pub(crate) fn settle_owed(&mut self, names: &[Name]) {
        let head = "DELETE FROM owed WHERE (kind, id) IN (SELECT column1, column2 FROM (VALUES";
        self.rows((head, "(?,?)", "))"), names, |batch, name| _ = batch.bind_name(name));
    }

    pub(crate) fn put_local(&mut self, key: &str, value: Option<Arc<str>>) {
        match value {
            Some(value) => self
                .statement("INSERT INTO locals VALUES (?,?) ON CONFLICT DO UPDATE SET value = excluded.value")
                .bind(key)
                .bind(value),
            None => self.statement("DELETE FROM locals WHERE key = ?").bind(key),
        };
    }

    pub(super) fn into_calls(mut self, beginning: &str, ending: &str) -> Vec<(String, SqliteArguments)> {
        self.full.push((self.sql + ending, self.arguments));
        self.full[0].0.insert_str(0, beginning);
        self.full
    }

    fn upsert_documents(&mut self, documents: &[(&Name, Filing, Record)], also: &str) {
        let tail = format!(
            "ON CONFLICT DO UPDATE SET {also} summary = excluded.summary, history = excluded.history"
        );
        self.rows(
            ("INSERT INTO documents VALUES", "(?,?,?,?,?,?,?,?)", &tail),
            documents,
            |batch, (name, filing, record)| {
                batch.bind_name(name).bind(filing.shelf).bind(filing.rank);
                batch.bind(filing.tag.as_deref()).bind(filing.machine.as_deref());
                batch.bind(&record.summary[..]).bind(&record.history[..]);
            },
        );
    }

    /// Writes rows in statements of a few fixed sizes, so that the statement cache holds them all.
    fn rows<T>(
        &mut self,
        (head, row, tail): (&str, &str, &str),
        mut rows: &[T],
        bind: impl Fn(&mut Self, &T),
    ) {
        while let Some(size) = STATEMENT_ROWS.into_iter().find(|&size| size <= rows.len()) {
            self.statement(&format!("{head} {} {tail}", vec![row; size].join(",")));
            rows[..size].iter().for_each(|row| bind(self, row));
            rows = &rows[size..];
        }
    }

    fn statement(&mut self, sql: &str) -> &mut Self {
        if self.arguments.len() >= ARGUMENTS_PER_CALL {
            self.full.push((std::mem::take(&mut self.sql), std::mem::take(&mut self.arguments)));
        }
        self.sql.extend([sql, ";"]);
        self
    }

    fn bind_name(&mut self, name: &Name) -> &mut Self {
        self.bind(&*name.kind).bind(&*name.id)
    }

    fn bind<'a>(&mut self, value: impl Encode<'a, Sqlite> + Type<Sqlite>) -> &mut Self {
        self.arguments.add(value).expect("text, bytes and integers always encode");
        self
    }
}

const STATEMENT_ROWS: [usize; 4] = [256, 32, 4, 1];

/// A small commit fits one call. In a large one each statement is a call of its own, which caches better.
const ARGUMENTS_PER_CALL: usize = 24;
