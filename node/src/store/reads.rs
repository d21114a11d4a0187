//! Reads.

use sqlx::{QueryBuilder, Sqlite};

use super::{Name, Record, Store, StoreError};

/// Which documents of one kind to list. They come highest rank first.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Query<'a> {
    kind: &'a str,
    shelf: Option<&'a str>,
    tag: Option<&'a str>,
    machine: Option<&'a str>,
    id_prefix: Option<&'a str>,
    ranks: Option<(i64, i64)>,
    limit: Option<usize>,
    skip: usize,
}

impl<'a> Query<'a> {
    pub fn kind(kind: &'a str) -> Self {
        Self {
            kind,
            shelf: None,
            tag: None,
            machine: None,
            id_prefix: None,
            ranks: None,
            limit: None,
            skip: 0,
        }
    }

    /// With a shelf and no other filter, a limit bounds the work as well as the result.
    pub fn shelf(self, shelf: &'a str) -> Self {
        Self { shelf: Some(shelf), ..self }
    }

    /// The tombstones that this machine still has, in place of the live documents.
    pub fn deleted(self) -> Self {
        self.shelf(Store::DELETED)
    }

    pub fn tag(self, tag: &'a str) -> Self {
        Self { tag: Some(tag), ..self }
    }

    /// With `None`, those of any machine.
    pub fn machine(self, machine: Option<&'a str>) -> Self {
        Self { machine, ..self }
    }

    pub fn id_prefix(self, prefix: &'a str) -> Self {
        Self { id_prefix: Some(prefix), ..self }
    }

    /// Both ends are included.
    pub fn ranks(self, lowest: i64, highest: i64) -> Self {
        Self { ranks: Some((lowest, highest)), ..self }
    }

    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    pub fn skip(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    fn select(&self, columns: &'static str) -> QueryBuilder<Sqlite> {
        // The planner has no statistics, and would often rather scan in rank order than sort a few rows.
        let index = match (self.tag, self.id_prefix) {
            (Some(_), _) => "documents_by_tag",
            (_, Some(_)) => "documents_by_id",
            _ => "documents_by_rank",
        };
        let mut sql = QueryBuilder::new(format!("SELECT {columns} FROM documents INDEXED BY {index}"));
        sql.push(" WHERE kind = ").push_bind(self.kind);
        match self.shelf {
            Some(shelf) => sql.push(" AND shelf = ").push_bind(shelf),
            None => sql.push(" AND shelf != ").push_bind(Store::DELETED),
        };
        if let Some(tag) = self.tag {
            sql.push(" AND tag = ").push_bind(tag);
        }
        if let Some(machine) = self.machine {
            sql.push(" AND machine = ").push_bind(machine);
        }
        if let Some(prefix) = self.id_prefix {
            sql.push(" AND id >= ").push_bind(prefix).push(" AND id < ").push_bind(past(prefix));
        }
        if let Some((lowest, highest)) = self.ranks {
            sql.push(" AND rank BETWEEN ").push_bind(lowest).push(" AND ").push_bind(highest);
        }
        sql
    }
}

impl Store {
    /// The shelf of tombstones, which lists leave out.
    pub(crate) const DELETED: &str = "~deleted";

    /// Each document's id and summary.
    pub(crate) async fn list(&mut self, query: Query<'_>) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let mut sql = query.select("id, summary");
        let limit = query.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1);
        sql.push(" ORDER BY rank DESC, id DESC LIMIT ")
            .push_bind(limit)
            .push(" OFFSET ")
            .push_bind(query.skip as i64);
        Ok(sql.build_query_as().fetch_all(&mut self.connection).await?)
    }

    pub(crate) async fn count(&mut self, query: Query<'_>) -> Result<u64, StoreError> {
        Ok(query.select("count(*)").build_query_scalar().fetch_one(&mut self.connection).await?)
    }

    /// Those of the named documents that exist.
    pub(crate) async fn documents(&mut self, names: &[&Name]) -> Result<Vec<(Name, Record)>, StoreError> {
        let pairs: Vec<_> = names.iter().map(|name| [&name.kind, &name.id]).collect();
        let rows = sqlx::query_as(
            "SELECT kind, documents.id, summary, history FROM json_each(?) AS name
             CROSS JOIN documents ON kind = name.value ->> 0 AND documents.id = name.value ->> 1",
        );
        let rows = rows.bind(serde_json::to_string(&pairs).expect("names are text"));
        Ok(rows.fetch_all(&mut self.connection).await?.into_iter().map(record).collect())
    }

    /// The names that follow `after`, each with the size of its document: all of them, or only those owed.
    pub(crate) async fn names(
        &mut self,
        after: &Name,
        owed: bool,
        limit: u32,
    ) -> Result<Vec<(Name, usize)>, StoreError> {
        let sql = if owed {
            "SELECT kind, id, length(summary) + length(history) FROM owed JOIN documents USING (kind, id)
             WHERE (owed.kind, owed.id) > (?, ?) ORDER BY owed.kind, owed.id LIMIT ?"
        } else {
            "SELECT kind, id, length(summary) + length(history) FROM documents
             WHERE (kind, id) > (?, ?) ORDER BY kind, id LIMIT ?"
        };
        let rows = sqlx::query_as(sql).bind(&after.kind).bind(&after.id).bind(limit);
        let rows: Vec<(String, String, u32)> = rows.fetch_all(&mut self.connection).await?;
        Ok(rows.into_iter().map(|(kind, id, size)| (Name { kind, id }, size as usize)).collect())
    }

    pub(crate) async fn faults(&mut self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT quick_check FROM pragma_quick_check WHERE quick_check != 'ok' LIMIT 5";
        Ok(sqlx::query_scalar(sql).fetch_all(&mut self.connection).await?)
    }

    pub(crate) async fn owed_count(&mut self) -> Result<u64, StoreError> {
        Ok(sqlx::query_scalar("SELECT count(*) FROM owed").fetch_one(&mut self.connection).await?)
    }

    pub(crate) async fn parcels(&mut self) -> Result<Vec<Vec<u8>>, StoreError> {
        Ok(sqlx::query_scalar("SELECT parcel FROM outbox ORDER BY number")
            .fetch_all(&mut self.connection)
            .await?)
    }

    pub(crate) async fn local(&mut self, key: &str) -> Result<Option<String>, StoreError> {
        let value = sqlx::query_scalar("SELECT value FROM locals WHERE key = ?").bind(key);
        Ok(value.fetch_optional(&mut self.connection).await?)
    }

    pub(crate) async fn locals(&mut self, prefix: &str) -> Result<Vec<(String, String)>, StoreError> {
        let values = sqlx::query_as("SELECT key, value FROM locals WHERE key >= ? AND key < ? ORDER BY key");
        Ok(values.bind(prefix).bind(past(prefix)).fetch_all(&mut self.connection).await?)
    }
}

fn record((kind, id, summary, history): (String, String, Vec<u8>, Vec<u8>)) -> (Name, Record) {
    (Name { kind, id }, Record { summary: summary.into(), history: history.into() })
}

/// Sorts after all text that begins with `prefix`.
fn past(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}
