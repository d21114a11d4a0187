//! Moving the replica's changes into its store, and its cache back out of memory.

use std::sync::Arc;

use belfry_domain::{
    Fields,
    kinds::{self, Filing},
};
use belfry_sync_proto::{digest, encode};

use super::{Cache, Changed, Horizon, Locals, Outbox, PROGRESS, Replica, WAITING, Writer, local_json};
use crate::store::{Batch, Name, Store, StoreError};

impl Replica {
    /// Whether there is anything that a crash must not lose. Acknowledgements and a few merges can wait:
    /// forgetting them only has entries sent twice.
    pub(crate) fn must_commit(&self) -> bool {
        self.has_own_writes()
            || self.store.has_staged()
            || self.unstored.len() > self.thresholds.unstored_merges
    }

    /// Whether a crash now would take back something that a read can see.
    pub(crate) fn has_unstored(&self) -> bool {
        self.has_own_writes() || !self.unstored.is_empty() || self.horizon.has_unstored()
    }

    pub(crate) fn is_committed(&self) -> bool {
        !self.has_unstored()
            && !self.store.has_staged()
            && self.progress == self.committed
            && self.outbox.tally == self.committed.outbox
    }

    pub(crate) fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// The documents of a kind that this step has brought from the relay, and that were not here before.
    pub(crate) fn arrivals(&mut self, kind: &str) -> Vec<(String, Arc<Fields>)> {
        let of_kind = self.changed.range(Name::new(kind, "")..).take_while(|(name, _)| name.kind == kind);
        let new = of_kind.filter(|(_, changed)| !changed.local && changed.before.is_empty());
        new.map(|(name, _)| (name.id.clone(), self.cache.get(name).document.fields().clone())).collect()
    }

    /// The documents whose fields have changed since the last call. A commit forgets them.
    pub(crate) fn take_changed(&mut self) -> Vec<Changed> {
        let changed = std::mem::take(&mut self.changed).into_values().filter_map(|changed| {
            let after = self.cache.get(&changed.name).document.fields().clone();
            (after != changed.before).then_some(Changed { after, ..changed })
        });
        changed.collect()
    }

    pub(crate) async fn commit(&mut self) -> Result<(), StoreError> {
        let mut batch = self.batch();
        self.progress.outbox = self.outbox.tally;
        batch.put_local(PROGRESS, Some(local_json(&self.progress)));
        self.store.commit(batch).await?;
        self.committed = self.progress.clone();
        self.changed.clear();
        Ok(())
    }

    /// Forgets everything since the last commit.
    pub(crate) async fn recover(&mut self) {
        self.store.roll_back().await;
        self.progress = self.committed.clone();
        self.outbox = Outbox::new(self.progress.outbox, self.thresholds);
        self.locals = Locals::default();
        self.secret_changes += 1;
        self.cache = Cache::default();
        self.horizon = Horizon::default();
        self.unsealed.clear();
        self.alerts.clear();
        self.unstored.clear();
        self.changed.clear();
        self.no_longer_owed.clear();
        // A forgotten write may have been sent, and this writer's next would not follow it.
        self.writer = Writer::new(&mut self.rng);
    }

    /// Keeps the cache within its limit. Call it between steps.
    pub(crate) fn trim_cache(&mut self) {
        self.cache.trim(&self.unstored, &self.thresholds);
        self.horizon.trim(self.thresholds.page_writers as usize);
    }

    /// Frees what an idle node does not need. The replica must be committed.
    pub(crate) async fn rest(&mut self) -> Result<(), StoreError> {
        self.cache = Cache::default();
        self.horizon.trim(0);
        self.locals.forget_read();
        self.store.shrink().await
    }

    pub(crate) fn outbox_is_overfull(&self) -> bool {
        self.outbox.is_overfull()
    }

    /// Resolves to send every document whole, which makes the outbox's updates needless.
    pub(crate) async fn owe_everything(&mut self) -> Result<(), StoreError> {
        self.seal();
        self.load_outbox().await?;
        self.outbox.drop_updates();
        let mut batch = self.batch();
        batch.owe_everything();
        self.store.stage(batch).await
    }

    /// Lets the store's reads see every write so far.
    pub(super) async fn stage(&mut self) -> Result<(), StoreError> {
        if !self.has_unstored() {
            return Ok(());
        }
        let batch = self.batch();
        self.store.stage(batch).await
    }

    pub(crate) fn has_own_writes(&self) -> bool {
        !self.unsealed.is_empty()
            || !self.alerts.is_empty()
            || !self.no_longer_owed.is_empty()
            || self.outbox.has_unstored()
            || self.locals.has_unstored()
    }

    fn batch(&mut self) -> Batch {
        self.seal();
        let mut batch = Batch::default();
        let names = std::mem::take(&mut self.unstored);
        let (mut refiled, mut in_place, mut erased) = (Vec::new(), Vec::new(), Vec::new());
        for name in &names {
            let cached = self.cache.get(name);
            let (fields, waiting) = (cached.document.fields().clone(), cached.document.is_waiting());
            let (old_fields, was_waiting) = std::mem::replace(&mut cached.stored, (fields.clone(), waiting));
            let (record, is_blank) = (cached.document.record(), cached.document.is_blank());
            let sum = &mut self.progress.digest;
            *sum = sum.wrapping_sub(hash(name, &old_fields)).wrapping_add(hash(name, &fields));
            if waiting != was_waiting {
                self.set_local(
                    &format!("{WAITING}{}/{}", name.kind, name.id),
                    waiting.then(|| local_json(&())),
                );
            }
            if is_blank {
                self.cache.get(name).filed = None;
                erased.push(name);
                continue;
            }
            let filing = self.file(name, &fields);
            let filed = self.cache.get(name).filed.replace(filing.clone());
            if filed.as_ref() == Some(&filing) { &mut in_place } else { &mut refiled }
                .push((name, filing, record));
        }
        batch.put_documents(&refiled);
        batch.rewrite_documents(&in_place);
        batch.erase_documents(&erased);
        batch.settle_owed(&std::mem::take(&mut self.no_longer_owed));
        self.horizon.store(&mut batch);
        self.outbox.store(&mut batch);
        self.locals.store(&mut batch);
        batch
    }

    fn file(&mut self, name: &Name, fields: &Fields) -> Filing {
        if !fields.is_empty() {
            return kinds::file(&name.kind, fields);
        }
        self.tombstones.add(&name.kind);
        Filing { shelf: Store::DELETED, rank: self.now.as_microsecond(), ..Filing::default() }
    }
}

/// A document's share of the digest. A deleted one has none, since machines prune tombstones at different times.
fn hash(name: &Name, fields: &Fields) -> u64 {
    if fields.is_empty() {
        return 0;
    }
    let hash = digest("belfry document", &[&encode(&(name, fields.cells().collect::<Vec<_>>()))]);
    u64::from_be_bytes(std::array::from_fn(|index| hash.0[index]))
}
