//! The **horizon**: for each writer, a time up to which this machine has merged all its writes, to any document.
//!
//! A write that is behind the horizon and in no document has been deleted. So tombstones and the past writers of
//! documents can be dropped once the horizon covers them, and nothing comes back however many there were.
//!
//! Each machine raises the horizon for its own writers, in the log and after the writes. A checkpoint begins with
//! its maker's horizon, so that a machine that slept can tell which of its documents are gone.

use std::collections::BTreeSet;

use belfry_domain::Stamp;

use super::{Replica, Update, document::Document, seen::Seen, update::Content};
use crate::store::{Batch, Name, Query, Store, StoreError};

/// The part that is in memory.
#[derive(Default)]
pub(super) struct Horizon {
    pub(super) known: Seen,
    /// The writers for which `known` is all that the database has.
    loaded: BTreeSet<u64>,
    unstored: Seen,
}

impl Horizon {
    pub(super) async fn load(
        &mut self,
        store: &mut Store,
        stamps: impl IntoIterator<Item = Stamp>,
    ) -> Result<(), StoreError> {
        let writers = stamps.into_iter().map(|stamp| stamp.writer);
        let missing: Vec<_> = writers.filter(|&writer| self.loaded.insert(writer)).collect();
        if !missing.is_empty() {
            self.known.extend(store.horizon_of(&missing).await?);
        }
        Ok(())
    }

    pub(super) fn raise(&mut self, seen: &Seen) {
        self.known.extend(seen.stamps());
        self.unstored.extend(seen.stamps());
    }

    pub(super) fn has_unstored(&self) -> bool {
        self.unstored.stamps().len() > 0
    }

    pub(super) fn store(&mut self, batch: &mut Batch) {
        batch.raise_horizon(&Vec::from_iter(std::mem::take(&mut self.unstored).stamps()));
    }

    /// Frees the memory, if it holds more than so many `writers`.
    pub(super) fn trim(&mut self, writers: usize) {
        if self.known.stamps().len().max(self.loaded.len()) > writers && !self.has_unstored() {
            *self = Self::default();
        }
    }
}

impl Replica {
    /// The next part of the horizon, with its last writer.
    pub(crate) async fn horizon_page(
        &mut self,
        after: Option<u64>,
    ) -> Result<Option<(Update, u64)>, StoreError> {
        self.horizon_beyond(Seen::NONE, after).await
    }

    /// Sends the part of the horizon that the relay has not `told` of, as when it has lost its data.
    pub(crate) async fn share_horizon(&mut self, told: &Seen) -> Result<(), StoreError> {
        let mut after = None;
        while let Some((update, last)) = self.horizon_beyond(told, after).await? {
            if update.size() > 0 {
                self.outbox.push(update);
            }
            after = Some(last);
        }
        Ok(())
    }

    /// Takes the horizon of a machine whose documents have all been merged.
    pub(crate) fn adopt_horizon(&mut self, theirs: &Seen) {
        if !self.progress.has_gaps {
            self.horizon.raise(theirs);
        }
    }

    /// Raises the horizon over this machine's own writes, here and on the others.
    pub(crate) fn announce_writes(&mut self) {
        self.progress.writes_unannounced = 0;
        let written = std::mem::take(&mut self.progress.unannounced);
        if written != *Seen::NONE {
            self.horizon.raise(&written);
            self.outbox.push(Update::horizon(written));
        }
    }

    /// Deals with the documents that a checkpoint has passed over: those after `after` and up to `last`, or to
    /// the end, that are not `present`.
    pub(crate) async fn drop_absent(
        &mut self,
        (after, last): (&Name, Option<&Name>),
        present: &BTreeSet<Name>,
        theirs: &Seen,
    ) -> Result<(), StoreError> {
        if theirs == Seen::NONE {
            return Ok(());
        }
        self.stage().await?;
        let mut absent = self.store.names_between(after, last).await?;
        absent.retain(|name| !present.contains(name));
        for names in absent.chunks(self.thresholds.page_names as usize) {
            for (name, record) in self.store.documents(&Vec::from_iter(names)).await? {
                let document = Document::from_record(record).map_err(|_| StoreError::Damaged("document"))?;
                self.drop_known(name, document, theirs);
            }
        }
        Ok(())
    }

    /// Drops the tombstones that the horizon stands in for. The relay must have them all.
    pub(crate) async fn prune(&mut self) -> Result<(), StoreError> {
        for kind in self.tombstones.due(self.thresholds.writes_per_sweep) {
            self.stage().await?;
            let mut kept = 0;
            for (id, summary) in self.store.list(Query::kind(&kind).shelf(Store::DELETED)).await? {
                if self.is_behind_horizon(&summary).await? {
                    self.erase(Name::new(&kind, &id), Document::default());
                } else {
                    kept += 1;
                }
            }
            self.tombstones.pruned(kind, kept);
        }
        Ok(())
    }

    /// Leaves out the tombstones that the horizon stands in for.
    pub(crate) async fn without_old_tombstones(
        &mut self,
        page: Vec<Update>,
    ) -> Result<Vec<Update>, StoreError> {
        let mut kept = Vec::with_capacity(page.len());
        for update in page {
            let is_old = match &update.content {
                Content::Whole(record) if record.history.is_empty() => {
                    self.is_behind_horizon(&record.summary).await?
                }
                _ => false,
            };
            kept.extend((!is_old).then_some(update));
        }
        Ok(kept)
    }

    async fn is_behind_horizon(&mut self, summary: &[u8]) -> Result<bool, StoreError> {
        let Some(seen) = Document::tombstone_in(summary) else { return Ok(false) };
        self.horizon.load(&mut self.store, seen.stamps()).await?;
        Ok(self.horizon.known.includes(&seen))
    }

    async fn horizon_beyond(
        &mut self,
        told: &Seen,
        after: Option<u64>,
    ) -> Result<Option<(Update, u64)>, StoreError> {
        self.stage().await?;
        let stamps = self.store.horizon_after(after, self.thresholds.page_writers).await?;
        let mut page = Seen::default();
        page.extend(stamps.iter().copied().filter(|&stamp| !told.covers(stamp)));
        Ok(stamps.last().map(|last| (Update::horizon(page), last.writer)))
    }

    fn drop_known(&mut self, name: Name, document: Document, theirs: &Seen) {
        let dropped = document.dropped_by(&name.kind, &Document::default(), theirs);
        let is_gone = match document.fields().cells().len() {
            0 => theirs.includes(document.seen()) && !document.is_waiting(),
            cells => dropped.len() == cells,
        };
        if is_gone {
            self.erase(name, document);
        } else if !dropped.is_empty() {
            self.cache.insert_if_missing(&name, document);
            self.touch(&name, false).forget(&dropped);
            self.seal_one(&name);
        }
    }

    /// Leaves nothing of a document, whose copy in the database is `stored`.
    fn erase(&mut self, name: Name, stored: Document) {
        self.cache.insert_if_missing(&name, stored);
        *self.touch(&name, false) = Document::default();
        self.no_longer_owed.push(name);
    }
}
