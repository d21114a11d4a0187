//! The reads by which sync walks the horizon and the documents.

use belfry_domain::Stamp;

use super::{Name, Store, StoreError};

impl Store {
    /// The horizon of those `writers` that have one.
    pub(crate) async fn horizon_of(&mut self, writers: &[u64]) -> Result<Vec<Stamp>, StoreError> {
        let writers: Vec<_> = writers.iter().map(|&writer| writer as i64).collect();
        let rows =
            sqlx::query_as("SELECT writer, micros FROM json_each(?) CROSS JOIN horizon ON writer = value");
        let rows = rows.bind(serde_json::to_string(&writers).expect("numbers are plain data"));
        Ok(rows.fetch_all(&mut self.connection).await?.into_iter().map(stamp).collect())
    }

    /// The horizon of the writers that follow `after`.
    pub(crate) async fn horizon_after(
        &mut self,
        after: Option<u64>,
        limit: u32,
    ) -> Result<Vec<Stamp>, StoreError> {
        let rows =
            sqlx::query_as("SELECT writer, micros FROM horizon WHERE writer > ? ORDER BY writer LIMIT ?");
        let rows = rows.bind(after.map_or(i64::MIN, |writer| writer as i64)).bind(limit);
        Ok(rows.fetch_all(&mut self.connection).await?.into_iter().map(stamp).collect())
    }

    /// The names that follow `after`, up to `last` or to the end.
    pub(crate) async fn names_between(
        &mut self,
        after: &Name,
        last: Option<&Name>,
    ) -> Result<Vec<Name>, StoreError> {
        let end = Name { kind: char::MAX.into(), id: String::new() };
        let last = last.unwrap_or(&end);
        let rows = sqlx::query_as(
            "SELECT kind, id FROM documents WHERE (kind, id) > (?, ?) AND (kind, id) <= (?, ?)",
        );
        let rows = rows.bind(&after.kind).bind(&after.id).bind(&last.kind).bind(&last.id);
        Ok(rows
            .fetch_all(&mut self.connection)
            .await?
            .into_iter()
            .map(|(kind, id)| Name { kind, id })
            .collect())
    }

    pub(crate) async fn live_bytes(&mut self) -> Result<u64, StoreError> {
        let sql =
            "SELECT coalesce(sum(length(summary) + length(history)), 0) FROM documents WHERE shelf != ?";
        Ok(sqlx::query_scalar(sql).bind(Self::DELETED).fetch_one(&mut self.connection).await?)
    }
}

fn stamp((writer, micros): (i64, i64)) -> Stamp {
    Stamp { writer: writer as u64, micros: micros as u64 }
}
