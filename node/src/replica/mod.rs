//! This machine's copy of the account's documents.
//!
//! Writes and merges change cached documents. [`Replica::seal`] turns local writes into updates in the outbox,
//! where they can be sent at once, and [`Replica::commit`] makes everything durable in one transaction: the
//! documents, the outbox and the cursor. After an error, [`Replica::recover`] returns to the last commit.

mod cache;
mod commit;
mod document;
mod history;
pub(crate) mod limits;
mod locals;
mod outbox;
mod seen;
#[cfg(test)]
mod tests;
mod update;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::Arc,
};

use belfry_domain::{Fields, Stamp};
use belfry_sync_proto::{Cursor, Token, limits::BATCH_BYTES};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::{Deserialize, Serialize};

use self::{
    cache::Cache,
    document::{Document, Incoming},
    locals::Locals,
    outbox::{Outbox, Tally},
    update::Content,
};
pub(crate) use self::{
    locals::{local_json, parse_local},
    update::Update,
};
use crate::store::{Name, Query, Store, StoreError};

/// A document that a commit has changed. A deleted or new one has empty fields on that side.
#[derive(Clone, Debug)]
pub struct Changed {
    pub name: Name,
    pub before: Arc<Fields>,
    pub after: Arc<Fields>,
    /// Whether an action on this machine wrote to it.
    pub local: bool,
}

/// Why an update from a member could not be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Damage(String);

impl Damage {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }
}

/// How far this machine has come, stored with every commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Progress {
    /// `None` until the machine has read a relay's whole log.
    pub(crate) cursor: Option<Cursor>,
    /// The longest roster that an entry up to the cursor has named. No later entry may name a shorter one.
    pub(crate) roster_floor: u32,
    pub(crate) last_sync: Option<Timestamp>,
    /// Updates that have entered the log since this machine last saw or made a checkpoint.
    pub(crate) since_checkpoint: u64,
    /// The sum of every live document's hash.
    pub(crate) digest: u64,
    outbox: Tally,
}

pub(crate) struct Replica {
    pub(crate) progress: Progress,
    pub(crate) outbox: Outbox,
    /// Counts the merges that had to carry fields forward, and so gave this machine something more to send.
    pub(crate) repairs: u64,
    /// Rises whenever a secret may have changed, by a write, a merge or a failed commit.
    pub(crate) secret_changes: u64,
    pub(crate) store: Store,
    locals: Locals,
    cache: Cache,
    unsealed: BTreeSet<Name>,
    alerts: Vec<String>,
    unstored: BTreeSet<Name>,
    changed: BTreeMap<Name, Changed>,
    no_longer_owed: Vec<Name>,
    tombstones: BTreeMap<String, u32>,
    committed: Progress,
    clock: Stamp,
    now: Timestamp,
    rng: StdRng,
}

impl Replica {
    pub(crate) async fn open(mut store: Store, rng: &mut StdRng) -> Result<Self, StoreError> {
        let progress: Progress =
            store.local(PROGRESS).await?.as_deref().map_or(Ok(Progress::default()), parse_local)?;
        Ok(Self {
            outbox: Outbox::new(progress.outbox),
            committed: progress.clone(),
            progress,
            repairs: 0,
            secret_changes: 0,
            store,
            locals: Locals::default(),
            cache: Cache::default(),
            unsealed: BTreeSet::new(),
            alerts: Vec::new(),
            unstored: BTreeSet::new(),
            changed: BTreeMap::new(),
            no_longer_owed: Vec::new(),
            tombstones: BTreeMap::new(),
            clock: Stamp { micros: 0, writer: new_writer(rng) },
            now: Timestamp::UNIX_EPOCH,
            rng: StdRng::from_rng(rng),
        })
    }

    /// Gives the time and randomness for what follows.
    pub(crate) fn begin(&mut self, now: Timestamp, rng: &mut StdRng) {
        (self.now, self.rng) = (now, StdRng::from_rng(rng));
    }

    pub(crate) fn writer(&self) -> u64 {
        self.clock.writer
    }

    /// Two copies of a running virtual machine would share a writer, and take each other's writes for their own.
    /// Call this at any sign of having been resumed.
    pub(crate) fn renew_writer(&mut self) {
        self.clock.writer = new_writer(&mut self.rng);
    }

    /// Brings documents into the cache with one read.
    pub(crate) async fn load<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a Name>,
    ) -> Result<(), StoreError> {
        let missing: BTreeSet<_> = names.into_iter().filter(|name| !self.cache.has(name)).collect();
        let missing = Vec::from_iter(missing);
        if missing.is_empty() {
            return Ok(());
        }
        for (name, record) in self.store.documents(&missing).await? {
            let document = Document::from_record(record).map_err(|_| StoreError::Damaged("document"))?;
            self.cache.insert(name, document);
        }
        missing.into_iter().for_each(|name| self.assume_new(name));
        Ok(())
    }

    /// Spares the read for a name that was just made up.
    pub(crate) fn assume_new(&mut self, name: &Name) {
        if !self.cache.has(name) {
            self.cache.insert(name.clone(), Document::default());
        }
    }

    /// A document's fields, which are empty if it is deleted or never was.
    pub(crate) async fn get(&mut self, name: &Name) -> Result<Arc<Fields>, StoreError> {
        Ok(self.document(name).await?.fields().clone())
    }

    pub(crate) async fn list(&mut self, query: Query<'_>) -> Result<Vec<(String, Arc<Fields>)>, StoreError> {
        self.stage().await?;
        let rows = self.store.list(query).await?.into_iter();
        let rows = rows.map(|(id, summary)| Ok((id, Document::fields_in(&summary)?)));
        rows.collect::<Result<_, Damage>>().map_err(|_| StoreError::Damaged("document"))
    }

    /// What SQLite finds wrong with the database.
    pub(crate) async fn faults(&mut self) -> Result<Vec<String>, StoreError> {
        self.store.faults().await
    }

    pub(crate) async fn count(&mut self, query: Query<'_>) -> Result<u64, StoreError> {
        self.stage().await?;
        self.store.count(query).await
    }

    /// A stamp above `floor`, above all that the document has seen, and above this machine's last.
    pub(crate) async fn stamp(&mut self, name: &Name, floor: u64) -> Result<Stamp, StoreError> {
        let now = u64::try_from(self.now.as_microsecond()).unwrap_or(0);
        self.clock.micros = now.max(self.clock.micros + 1);
        let micros = self.document(name).await?.next_micros().max(self.clock.micros).max(floor + 1);
        Ok(Stamp { micros, ..self.clock })
    }

    /// Replaces a document's fields with ones edited at `stamp`. Empty fields delete it.
    pub(crate) async fn write(
        &mut self,
        name: Name,
        fields: Arc<Fields>,
        stamp: Stamp,
    ) -> Result<(), StoreError> {
        self.load([&name]).await?;
        self.touch(&name, true).write(fields, stamp);
        self.unsealed.insert(name);
        Ok(())
    }

    /// Merges a member's updates, and returns those that it had to set aside.
    pub(crate) async fn merge(&mut self, updates: Vec<Update>) -> Result<Vec<(Name, Damage)>, StoreError> {
        self.load(updates.iter().map(|update| &update.name)).await?;
        let mut damaged = Vec::new();
        for Update { name, content } in updates {
            if self.unsealed.remove(&name) {
                self.seal_one(&name);
            }
            let document = self.touch(&name, false);
            let was_blank = document.is_blank();
            match document.merge(content) {
                Ok(Incoming::Complete) if !was_blank => self.no_longer_owed.push(name.clone()),
                // Its sender missed the tombstone, and so may others that have since pruned it.
                Ok(Incoming::Deleted) => {
                    let content = Content::Whole(document.record());
                    self.outbox.push(Update { name: name.clone(), content });
                    self.repairs += 1;
                }
                Ok(_) => {}
                Err(damage) => damaged.push((name.clone(), damage)),
            }
            self.repairs += u64::from(self.seal_one(&name));
        }
        Ok(damaged)
    }

    /// Puts every write so far in the outbox.
    pub(crate) fn seal(&mut self) {
        self.seal_with(Vec::new());
    }

    /// The same, followed by the mail that those writes have dealt with, and each sender's result.
    pub(crate) fn seal_with(&mut self, handled: Vec<(Token, Option<String>)>) {
        for name in std::mem::take(&mut self.unsealed) {
            self.seal_one(&name);
        }
        // After the updates, so that no phone is rung for what the relay does not have yet.
        std::mem::take(&mut self.alerts).into_iter().for_each(|notification| self.outbox.alert(notification));
        handled.into_iter().for_each(|(mail, result)| self.outbox.handled(mail, result));
        self.outbox.close();
    }

    pub(crate) fn alert(&mut self, notification: String) {
        self.alerts.push(notification);
    }

    pub(crate) async fn load_outbox(&mut self) -> Result<(), StoreError> {
        self.outbox.load(&mut self.store).await
    }

    /// One batch of whole documents whose names follow `after`: of all, or of those that the relay is owed.
    pub(crate) async fn page(&mut self, after: &Name, owed: bool) -> Result<Vec<Update>, StoreError> {
        self.stage().await?;
        let names = self.store.names(after, owed, PAGE_NAMES).await?;
        let mut room = BATCH_BYTES;
        let fitting = names.iter().take_while(|(_, size)| {
            let fits = room > 0;
            room = room.saturating_sub(*size);
            fits
        });
        let mut records = self.store.documents(&fitting.map(|(name, _)| name).collect::<Vec<_>>()).await?;
        records.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(records
            .into_iter()
            .map(|(name, record)| Update { name, content: Content::Whole(record) })
            .collect())
    }

    pub(crate) async fn owed(&mut self) -> Result<u64, StoreError> {
        self.stage().await?;
        self.store.owed_count().await
    }

    pub(crate) fn settle_owed(&mut self, names: Vec<Name>) {
        self.no_longer_owed.extend(names);
    }

    /// Restamps the documents that `yields` names, so that they lose to any other copy. Their old stamps are
    /// still in the outbox, so the caller must then [`Self::owe_everything`].
    pub(crate) async fn yield_to_others(&mut self, yields: fn(&str) -> bool) -> Result<(), StoreError> {
        self.stage().await?;
        let names = self.store.names(&Name::default(), false, u32::MAX).await?;
        let names: Vec<_> =
            names.into_iter().map(|(name, _)| name).filter(|name| yields(&name.kind)).collect();
        self.load(&names).await?;
        let writer = new_writer(&mut self.rng);
        for name in names {
            self.touch(&name, false).yield_to_others(writer);
            self.unsealed.insert(name);
        }
        Ok(())
    }

    async fn document(&mut self, name: &Name) -> Result<&Document, StoreError> {
        self.load([name]).await?;
        Ok(&self.cache.get(name).document)
    }

    /// A loaded document that is about to change.
    fn touch(&mut self, name: &Name, local: bool) -> &mut Document {
        self.secret_changes += u64::from(name.kind == belfry_domain::secrets::KIND);
        let cached = self.cache.get(name);
        if !self.unstored.contains(name) {
            self.unstored.insert(name.clone());
        }
        if let Some(changed) = self.changed.get_mut(name) {
            changed.local |= local;
        } else {
            let before = cached.document.fields().clone();
            self.changed
                .insert(name.clone(), Changed { name: name.clone(), after: before.clone(), before, local });
        }
        &mut cached.document
    }

    /// Says whether there was anything to send.
    fn seal_one(&mut self, name: &Name) -> bool {
        let content = self.cache.get(name).document.seal(&mut self.rng);
        content.map(|content| self.outbox.push(Update { name: name.clone(), content })).is_some()
    }
}

/// 49 bits, which take seven bytes to store.
fn new_writer(rng: &mut StdRng) -> u64 {
    rng.random::<u64>() >> 15
}

/// Local keys under this prefix name the documents that hold a change whose dependencies have not arrived.
pub(crate) const WAITING: &str = "waiting/";
const PROGRESS: &str = "progress";
/// About as many of the smallest documents as fill a batch.
const PAGE_NAMES: u32 = 512;
