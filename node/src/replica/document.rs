//! One document, and how its copies merge.
//!
//! A document lives through **generations**, each an Automerge document of its own. Deleting it, forgetting
//! some of its fields or shedding a long history all begin the next generation from the fields that remain,
//! and a tombstone is just a generation with none. The highest generation wins. Whoever holds a field that it
//! lacks, and has not [`dropped`](super::dropped), **carries** the field into it as a new change, so an edit is
//! never lost to a deletion that did not know of it.

use std::{cmp::Ordering, sync::Arc};

use belfry_domain::{Cell, Edit, Fields, Stamp};
use belfry_sync_proto::{Blob, decode, encode};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::{
    Damage,
    dropped::{Keys, Witness},
    history::{Change, History, Merged},
    limits,
    seen::Seen,
    update::Content,
};
use crate::store::Record;

#[derive(Default)]
pub(super) struct Document {
    summary: Summary,
    /// What `history` holds. The summary's fields are ahead of it until [`Self::seal`].
    sealed: Arc<Fields>,
    /// An encoded [`History`], which reads never need.
    history: Blob,
    /// The history has failed or been overruled, so the next generation must be built from the fields.
    must_renew: bool,
}

/// Another machine's copy of a document, or one change to it.
pub(super) enum Incoming {
    Change { generation: u64, change: Box<Change> },
    Whole(Document),
}

/// What the two machines of a merge have seen, beyond what their copies remember.
#[derive(Clone, Copy)]
pub(super) struct Horizons<'a> {
    pub(super) ours: &'a Seen,
    pub(super) theirs: &'a Seen,
    /// Ours has set a change aside, so one that depends on a change that is missing must wait for it.
    pub(super) has_gaps: bool,
}

/// What a merge has shown about the copy that came in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    /// It was a single change, or lacks something that we hold.
    Partial,
    /// It holds all that we do.
    Complete,
    /// Its sender does not know of something that has been dropped here.
    Stale,
}

impl Incoming {
    pub(super) fn change(generation: u64, change: &[u8]) -> Result<Self, Damage> {
        if generation > limits::GENERATION {
            return Err(Damage::new("a generation out of range"));
        }
        Ok(Self::Change { generation, change: Change::parse(change)?.into() })
    }

    pub(super) fn whole(record: Record) -> Result<Self, Damage> {
        let document = Document::from_record(record)?;
        let newest =
            document.fields().newest().unwrap_or_default().micros.max(document.summary.seen.newest());
        if newest > limits::STAMP || document.summary.generation > limits::GENERATION {
            return Err(Damage::new("a stamp or generation out of range"));
        }
        Ok(Self::Whole(document))
    }

    /// Every write that it holds or claims to have seen.
    pub(super) fn stamps(&self) -> Vec<Stamp> {
        match self {
            Self::Change { change, .. } => change.cells.iter().map(|(_, cell)| cell.stamp).collect(),
            Self::Whole(document) => document
                .fields()
                .cells()
                .map(|(_, cell)| cell.stamp)
                .chain(document.seen().stamps())
                .collect(),
        }
    }
}

impl Document {
    pub(super) fn from_record(record: Record) -> Result<Self, Damage> {
        let summary: Summary = decode(&record.summary).map_err(Damage::new)?;
        Ok(Self { sealed: summary.fields.clone(), summary, history: record.history, ..Self::default() })
    }

    pub(super) fn fields_in(summary: &[u8]) -> Result<Arc<Fields>, Damage> {
        Ok(decode::<Summary>(summary).map_err(Damage::new)?.fields)
    }

    /// What a stored document has seen, if it is a tombstone and waits for nothing.
    pub(super) fn tombstone_in(summary: &[u8]) -> Option<Seen> {
        let Summary { fields, seen, waiting, .. } = decode(summary).ok()?;
        (fields.is_empty() && !waiting).then_some(seen)
    }

    pub(super) fn fields(&self) -> &Arc<Fields> {
        &self.summary.fields
    }

    pub(super) fn seen(&self) -> &Seen {
        &self.summary.seen
    }

    /// The lowest time that a write must bear to come after all that this document has seen.
    pub(super) fn next_micros(&self) -> u64 {
        self.summary.seen.newest() + 1
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.summary.waiting
    }

    /// Whether nothing was ever written to it, or it has been pruned.
    pub(super) fn is_blank(&self) -> bool {
        self.summary.generation == 0 && self.history.is_empty() && self.fields().is_empty()
    }

    /// About how much memory it takes.
    pub(super) fn weight(&self) -> usize {
        2 * self.history.len() + 1024
    }

    pub(super) fn write(&mut self, fields: Arc<Fields>, stamps: &[Stamp]) {
        self.summary.fields = fields;
        self.summary.seen.extend(stamps.iter().copied());
    }

    /// Leaves past writers to the horizon. Those of the fields stay, so that a deletion names what it took.
    pub(super) fn trim_seen(&mut self, keep: usize, horizon: &Seen) {
        let Summary { fields, seen, .. } = &mut self.summary;
        if !fields.is_empty() {
            let cells = self.sealed.cells().chain(fields.cells());
            seen.trim(&cells.map(|(_, cell)| cell.stamp.writer).collect(), keep, horizon);
        }
    }

    /// Starts over in the first generation with a stamp that loses to any other.
    pub(super) fn yield_to_others(&mut self, stamp: Stamp) {
        let mut fields = Fields::default();
        for (key, cell) in self.fields().cells() {
            fields.resolve(key.clone(), vec![Cell { stamp, json: cell.json.clone() }]);
        }
        *self = Self::default();
        self.write(fields.into(), &[stamp]);
    }

    /// Gives another writer the writes that follow `last`, each at its own time. Returns their new stamps.
    pub(super) fn reassign(&mut self, last: Stamp, writer: u64) -> Vec<Stamp> {
        let mut stamps = Vec::new();
        for (key, cell) in self.fields().clone().cells() {
            if cell.stamp.writer == last.writer && cell.stamp.micros > last.micros {
                let cell = Cell { stamp: Stamp { writer, ..cell.stamp }, json: cell.json.clone() };
                stamps.push(cell.stamp);
                Arc::make_mut(&mut self.summary.fields).resolve(key.clone(), vec![cell]);
            }
        }
        self.summary.seen.cut_back(last);
        self.summary.seen.extend(stamps.iter().copied());
        stamps
    }

    /// Moves what was written or carried since the last call into the history, and returns what to send. A
    /// generation ends after about `changes`.
    pub(super) fn seal(&mut self, changes: u64, rng: &mut impl Rng) -> Option<Content> {
        if !self.must_renew && Arc::ptr_eq(&self.sealed, self.fields()) {
            return None;
        }
        let forgets = self.sealed.cells().any(|(key, _)| self.fields().cell(key).is_none());
        let history = History::decode(&self.history).ok().filter(|_| !self.must_renew && !forgets);
        let Some(history) = history.filter(|history| !self.has_outgrown_its_fields(history, changes)) else {
            self.begin_generation(rng);
            return Some(Content::Whole(self.record()));
        };
        Some(Content::Change {
            change: self.record_change(history, rng)?,
            generation: self.summary.generation,
        })
    }

    /// The document must be sealed.
    pub(super) fn record(&self) -> Record {
        Record { summary: encode(&self.summary).into(), history: self.history.clone() }
    }

    /// The document must be sealed.
    pub(super) fn merge(
        &mut self,
        kind: &str,
        incoming: Incoming,
        horizons: Horizons,
    ) -> Result<Verdict, Damage> {
        match incoming {
            Incoming::Change { generation, change } => {
                self.merge_change(kind, generation, *change, horizons).map(|()| Verdict::Partial)
            }
            Incoming::Whole(other) => self.merge_whole(kind, other, horizons),
        }
    }

    /// The keys that `other` has dropped, on a machine with this horizon.
    pub(super) fn dropped_by(&self, kind: &str, other: &Self, horizon: &Seen) -> Keys {
        other.witness(horizon).has_dropped(kind, self.summary.generation, self.fields().cells())
    }

    pub(super) fn forget(&mut self, keys: &Keys) {
        if !keys.is_empty() {
            let edit = keys.iter().fold(Edit::new(), |edit, key| edit.forget(&**key));
            Arc::make_mut(&mut self.summary.fields).apply(edit, Stamp::default());
        }
    }

    fn witness<'a>(&'a self, horizon: &'a Seen) -> Witness<'a> {
        let Summary { generation, fields, seen, waiting } = &self.summary;
        // A change that waits is behind the horizon, yet not in the fields.
        Witness {
            generation: *generation,
            fields,
            seen,
            horizon: if *waiting { Seen::NONE } else { horizon },
        }
    }

    fn merge_change(
        &mut self,
        kind: &str,
        generation: u64,
        change: Change,
        horizons: Horizons,
    ) -> Result<(), Damage> {
        let written = change.cells.clone();
        let cells = written.iter().map(|(key, cell)| (key, cell));
        let dropped = self.witness(horizons.ours).has_dropped(kind, generation, cells.clone());
        if generation >= self.summary.generation && dropped.is_empty() {
            self.apply_in(generation, change)?;
            // With no gap, what it depends on was deleted, and its tombstone has been pruned.
            if !self.is_waiting() || horizons.has_gaps {
                return Ok(());
            }
        }
        self.overrule(generation);
        self.carry(cells, &dropped);
        Ok(())
    }

    fn merge_whole(&mut self, kind: &str, mut other: Self, horizons: Horizons) -> Result<Verdict, Damage> {
        let we_dropped = other.dropped_by(kind, self, horizons.ours);
        let they_dropped = self.dropped_by(kind, &other, horizons.theirs);
        let order = other.summary.generation.cmp(&self.summary.generation);
        if order == Ordering::Less || !we_dropped.is_empty() {
            self.overrule(other.summary.generation);
            self.carry_from(&other, &we_dropped);
            self.forget(&they_dropped);
            let is_stale = order == Ordering::Less && !we_dropped.is_empty();
            return Ok(if is_stale { Verdict::Stale } else { Verdict::Partial });
        }
        let is_complete = if order == Ordering::Equal && !self.is_blank() {
            let has_all_changes = self.merge_history(&other)?;
            self.forget(&they_dropped);
            has_all_changes
        } else {
            std::mem::swap(self, &mut other);
            let is_unknown = |stamp| !self.seen().covers(stamp) && !horizons.theirs.covers(stamp);
            let has_seen_more = other.seen().stamps().any(is_unknown);
            let has_carried = self.carry_from(&other, &they_dropped);
            // A write that lost to a later one is gone from here, and would look new where the tombstone is pruned.
            if has_seen_more && self.fields().is_empty() && !other.fields().is_empty() {
                return Ok(Verdict::Stale);
            }
            !has_carried
        };
        Ok(if is_complete { Verdict::Complete } else { Verdict::Partial })
    }

    /// Makes sure that this copy ends in a later generation than `other`, whose history it will not take.
    fn overrule(&mut self, other: u64) {
        if other >= self.summary.generation {
            (self.summary.generation, self.must_renew) = (other, true);
        }
    }

    fn apply_in(&mut self, generation: u64, change: Change) -> Result<(), Damage> {
        if generation == self.summary.generation {
            return self.apply(change);
        }
        let mut next = Self::default();
        next.summary.generation = generation;
        next.apply(change)?;
        std::mem::swap(self, &mut next);
        self.carry_from(&next, &Keys::new());
        Ok(())
    }

    fn apply(&mut self, change: Change) -> Result<(), Damage> {
        let mut history = self.or_renew(History::decode(&self.history))?;
        let stamps: Vec<_> = change.cells.iter().map(|(_, cell)| cell.stamp).collect();
        if !self.is_waiting() && history.extend(&change) {
            let fields = Arc::make_mut(&mut self.summary.fields);
            change.cells.into_iter().for_each(|(key, cell)| fields.resolve(key, vec![cell]));
            (self.sealed, self.history) = (self.fields().clone(), history.encode());
        } else if !history.repeats(&change) {
            let merged = self.or_renew(history.apply(change))?;
            self.take(merged);
        }
        if !self.is_waiting() {
            self.summary.seen.extend(stamps);
        }
        Ok(())
    }

    /// Says whether the other copy had all of ours.
    fn merge_history(&mut self, other: &Self) -> Result<bool, Damage> {
        let (theirs, mut ours) =
            (History::decode(&other.history)?, self.or_renew(History::decode(&self.history))?);
        if !ours.has_same_changes(&theirs) {
            let merged = self.or_renew(ours.merge(&theirs))?;
            ours = self.take(merged);
        }
        self.summary.seen.extend(other.summary.seen.stamps());
        Ok(ours.has_same_changes(&theirs))
    }

    fn take(&mut self, Merged { history, fields, waiting }: Merged) -> History {
        self.summary.seen.extend(fields.cells().map(|(_, cell)| cell.stamp));
        (self.summary.fields, self.summary.waiting) = (fields.into(), waiting);
        (self.sealed, self.history) = (self.fields().clone(), history.encode());
        history
    }

    /// The fault may lie in our own history. If not, a new generation does no harm.
    fn or_renew<T>(&mut self, outcome: Result<T, Damage>) -> Result<T, Damage> {
        outcome.inspect_err(|_| self.must_renew = true)
    }

    fn carry_from(&mut self, other: &Self, dropped: &Keys) -> bool {
        let carried = self.carry(other.fields().cells(), dropped);
        self.summary.seen.extend(other.summary.seen.stamps());
        carried
    }

    /// Takes the cells that beat ours and were not `dropped`. Says whether there were any.
    fn carry<'a>(&mut self, cells: impl Iterator<Item = (&'a Arc<str>, &'a Cell)>, dropped: &Keys) -> bool {
        let mut carried = false;
        for (key, cell) in cells {
            if self.fields().cell(key) < Some(cell) && !dropped.contains(key) {
                Arc::make_mut(&mut self.summary.fields).resolve(key.clone(), vec![cell.clone()]);
                carried = true;
            }
            self.summary.seen.extend([cell.stamp]);
        }
        carried
    }

    /// `None` if no field differs from the history.
    fn record_change(&mut self, mut history: History, rng: &mut impl Rng) -> Option<Blob> {
        let before = std::mem::replace(&mut self.sealed, self.summary.fields.clone());
        let written: Vec<_> =
            self.sealed.cells().filter(|(key, cell)| before.cell(key) != Some(cell)).collect();
        if written.is_empty() {
            return None;
        }
        let change = history.write(&written, rng.random());
        self.history = history.encode();
        Some(change)
    }

    fn begin_generation(&mut self, rng: &mut impl Rng) {
        let mut fields = Fields::default();
        self.fields().cells().for_each(|(key, cell)| fields.resolve(key.clone(), vec![cell.clone()]));
        let (generation, seen) = (self.summary.generation + 1, std::mem::take(&mut self.summary.seen));
        *self = Self {
            summary: Summary { generation, fields: fields.into(), seen, waiting: false },
            ..Self::default()
        };
        self.record_change(History::default(), rng);
    }

    /// Storing and merging cost in proportion to the history, and a new generation to the fields.
    fn has_outgrown_its_fields(&self, history: &History, changes: u64) -> bool {
        history.changes() >= changes + self.fields().cells().len() as u64 / 8
            || self.history.len()
                > limits::HISTORY_SLACK + 2 * limits::size(self.fields()) + 128 * self.fields().cells().len()
    }
}

/// All that reading a document, or merging another generation of it, needs.
#[derive(Default, Serialize, Deserialize)]
struct Summary {
    generation: u64,
    fields: Arc<Fields>,
    seen: Seen,
    /// The history holds a change whose dependencies have not arrived.
    waiting: bool,
}
