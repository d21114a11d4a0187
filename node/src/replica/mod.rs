//! This machine's copy of the account's documents.
//!
//! Writes and merges change cached documents. [`Replica::seal`] turns local writes into updates in the outbox,
//! where they can be sent at once, and [`Replica::commit`] makes everything durable in one transaction: the
//! documents, the outbox and the cursor. After an error, [`Replica::recover`] returns to the last commit.

mod cache;
mod commit;
mod document;
mod dropped;
mod history;
mod horizon;
pub(crate) mod limits;
mod locals;
mod merge;
mod outbox;
mod seen;
#[cfg(test)]
mod tests;
mod tombstones;
mod update;
mod writer;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::Arc,
};

use belfry_domain::{Fields, Stamp, devices::COMMANDS_KIND};
use belfry_sync_proto::{Cursor, Token};
use jiff::Timestamp;
use rand::{SeedableRng, rngs::StdRng};
use serde::{Deserialize, Serialize};

use self::{
    cache::Cache,
    document::Document,
    horizon::Horizon,
    locals::Locals,
    outbox::{Outbox, Tally},
    tombstones::Tombstones,
    update::Content,
    writer::Writer,
};
pub(crate) use self::{
    locals::{local_json, parse_local},
    merge::Source,
    outbox::Parcel,
    seen::Seen,
    update::Update,
};
use crate::{
    Thresholds,
    store::{Name, Query, Store, StoreError},
};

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
#[serde(rename_all = "camelCase", default)]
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
    /// A change was set aside since the log was last read afresh, so no other machine's horizon holds here.
    pub(crate) has_gaps: bool,
    outbox: Tally,
    /// This machine's writes that the horizon has yet to be raised over, and how many they are.
    unannounced: Seen,
    writes_unannounced: u32,
}

pub(crate) struct Replica {
    pub(crate) progress: Progress,
    pub(crate) outbox: Outbox,
    /// Counts the merges that had to carry fields forward, and so gave this machine something more to send.
    pub(crate) repairs: u64,
    /// Rises whenever a secret may have changed, by a write, a merge or a failed commit.
    pub(crate) secret_changes: u64,
    pub(crate) store: Store,
    pub(crate) thresholds: Thresholds,
    locals: Locals,
    cache: Cache,
    horizon: Horizon,
    unsealed: BTreeSet<Name>,
    alerts: Vec<String>,
    unstored: BTreeSet<Name>,
    changed: BTreeMap<Name, Changed>,
    no_longer_owed: Vec<Name>,
    tombstones: Tombstones,
    committed: Progress,
    writer: Writer,
    now: Timestamp,
    rng: StdRng,
}

impl Replica {
    pub(crate) async fn open(
        mut store: Store,
        thresholds: Thresholds,
        rng: &mut StdRng,
    ) -> Result<Self, StoreError> {
        let progress: Progress =
            store.local(PROGRESS).await?.as_deref().map_or(Ok(Progress::default()), parse_local)?;
        Ok(Self {
            outbox: Outbox::new(progress.outbox, thresholds),
            committed: progress.clone(),
            progress,
            repairs: 0,
            secret_changes: 0,
            store,
            thresholds,
            horizon: Horizon::default(),
            locals: Locals::default(),
            cache: Cache::default(),
            unsealed: BTreeSet::new(),
            alerts: Vec::new(),
            unstored: BTreeSet::new(),
            changed: BTreeMap::new(),
            no_longer_owed: Vec::new(),
            tombstones: Tombstones::default(),
            writer: Writer::new(rng),
            now: Timestamp::UNIX_EPOCH,
            rng: StdRng::from_rng(rng),
        })
    }

    /// Gives the time and randomness for what follows.
    pub(crate) fn begin(&mut self, now: Timestamp, rng: &mut StdRng) {
        (self.now, self.rng) = (now, StdRng::from_rng(rng));
    }

    pub(crate) fn writer(&self) -> u64 {
        self.writer.id()
    }

    /// Call at the start of each step, and when the connection ends. See [`writer`].
    pub(crate) fn set_connected(&mut self, is_connected: bool) {
        self.writer.set_connected(is_connected, &mut self.rng);
    }

    /// Call at any sign that this machine is a copy that has been resumed.
    pub(crate) fn renew_writer(&mut self) {
        self.writer.renew(&mut self.rng);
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
        self.cache.insert_if_missing(name, Document::default());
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

    /// A stamp for the present time, or else just above `floor` and all that the document has seen.
    pub(crate) async fn stamp(&mut self, name: &Name, floor: u64) -> Result<Stamp, StoreError> {
        let now = u64::try_from(self.now.as_microsecond()).unwrap_or(0);
        let micros = self.document(name).await?.next_micros().max(now).max(floor + 1);
        Ok(self.writer.stamp(micros, &mut self.rng))
    }

    /// Replaces a document's fields with ones that were edited at these `stamps`. Empty fields delete it.
    pub(crate) async fn write(
        &mut self,
        name: Name,
        fields: Arc<Fields>,
        stamps: &[Stamp],
    ) -> Result<(), StoreError> {
        self.load([&name]).await?;
        self.trim_seen(&name).await?;
        self.touch(&name, true).write(fields, stamps);
        for &stamp in stamps {
            if self.writer.note(stamp, &name, self.outbox.end()) {
                self.count_own([stamp]);
            }
        }
        self.unsealed.insert(name);
        Ok(())
    }

    /// The relay has the parcels before `end`, which are returned.
    pub(crate) fn acknowledge(&mut self, end: u64) -> Vec<Parcel> {
        self.confirm_writes(end);
        self.outbox.acknowledge(end)
    }

    /// The connection has outlived the writes in the parcels before `end`.
    pub(crate) fn confirm_writes(&mut self, end: u64) {
        let confirmed = self.writer.confirm(end);
        self.count_own(confirmed);
    }

    /// Puts every write so far in the outbox.
    pub(crate) fn seal(&mut self) {
        self.seal_with(Vec::new());
    }

    /// The same, followed by the mail that those writes have dealt with, and each sender's result.
    pub(crate) fn seal_with(&mut self, handled: Vec<(Token, Option<String>)>) {
        let written = std::mem::take(&mut self.unsealed);
        // They may go in several entries, and a crash may come between. A command must not be on record as carried
        // out before its effects are.
        let (ledgers, others): (Vec<_>, Vec<_>) = written.iter().partition(|name| name.kind == COMMANDS_KIND);
        for name in others.into_iter().chain(ledgers) {
            self.seal_one(name);
        }
        if !written.is_empty() && self.is_time_to_announce() {
            self.announce_writes();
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
        let names = self.store.names(after, owed, self.thresholds.page_names).await?;
        let mut room = self.thresholds.batch_bytes;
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

    /// What the documents take, tombstones aside.
    pub(crate) async fn live_bytes(&mut self) -> Result<u64, StoreError> {
        self.stage().await?;
        self.store.live_bytes().await
    }

    /// The documents with changes that the relay has not acknowledged.
    pub(crate) async fn unsent(&mut self) -> Result<BTreeSet<Name>, StoreError> {
        self.stage().await?;
        self.load_outbox().await?;
        let owed =
            self.store.names(&Name::default(), true, u32::MAX).await?.into_iter().map(|(name, _)| name);
        let changes = self.outbox.from(0).flat_map(|(_, parcel)| parcel.changes());
        Ok(changes.map(|update| update.name.clone()).chain(owed).collect())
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
        let stamp = writer::unused(&mut self.rng);
        self.count_own([stamp]);
        for name in names {
            self.touch(&name, false).yield_to_others(stamp);
            self.unsealed.insert(name);
        }
        Ok(())
    }

    async fn document(&mut self, name: &Name) -> Result<&Document, StoreError> {
        self.load([name]).await?;
        Ok(&self.cache.get(name).document)
    }

    fn count_own(&mut self, stamps: impl IntoIterator<Item = Stamp>) {
        for stamp in stamps {
            self.progress.unannounced.extend([stamp]);
            self.progress.writes_unannounced += 1;
        }
    }

    /// Many writers come sooner than many writes, since every commit stores them and documents wait to drop them.
    fn is_time_to_announce(&self) -> bool {
        self.progress.writes_unannounced >= self.thresholds.writes_per_sweep
            || self.progress.unannounced.stamps().len() > self.thresholds.past_writers
    }

    /// The document must be loaded.
    async fn trim_seen(&mut self, name: &Name) -> Result<(), StoreError> {
        let (document, keep) = (&mut self.cache.get(name).document, self.thresholds.past_writers);
        if document.seen().stamps().len() > 2 * keep {
            self.horizon.load(&mut self.store, document.seen().stamps()).await?;
            document.trim_seen(keep, &self.horizon.known);
        }
        Ok(())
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
        let content = self.cache.get(name).document.seal(self.thresholds.changes, &mut self.rng);
        content.map(|content| self.outbox.push(Update { name: name.clone(), content })).is_some()
    }
}

/// Local keys under this prefix name the documents that hold a change whose dependencies have not arrived.
pub(crate) const WAITING: &str = "waiting/";
const PROGRESS: &str = "progress";
