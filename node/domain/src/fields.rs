//! A document as the rules see it: flat keys, each with a JSON value and the stamp of its write.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Orders the writes to one document. A write is stamped above every write that its machine had seen, so it
/// wins over them whatever the clocks say; between concurrent writes, the later clock wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub micros: u64,
    /// Random, and new whenever a node starts or may have been resumed, so that no copy of it has the same.
    pub writer: u64,
}

impl Stamp {
    /// About when the write was made, if the clocks were right.
    pub fn time(self) -> Timestamp {
        let micros = i64::try_from(self.micros).ok();
        micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or(Timestamp::MAX)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cell {
    pub stamp: Stamp,
    pub json: Arc<str>,
}

impl Cell {
    /// `None` for `null`, and for a value of another shape, as a newer version may write.
    pub fn value<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str::<Option<T>>(&self.json).ok().flatten()
    }
}

/// Any field may be missing: after a deletion that raced with an edit, only the edit may be left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fields {
    cells: BTreeMap<Arc<str>, Cell>,
    rivals: BTreeMap<Arc<str>, Vec<Cell>>,
}

impl Fields {
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.cell(key)?.value()
    }

    pub fn cell(&self, key: &str) -> Option<&Cell> {
        self.cells.get(key)
    }

    /// Compare stamps to learn which of two facts came later.
    pub fn stamp(&self, key: &str) -> Option<Stamp> {
        Some(self.cell(key)?.stamp)
    }

    pub fn newest(&self) -> Option<Stamp> {
        self.cells.values().map(|cell| cell.stamp).max()
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = (&Arc<str>, &Cell)> + Clone {
        self.cells.iter()
    }

    /// The cells whose keys begin with `prefix`, under the rest of their keys.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Cell)> {
        let from = self.cells.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map_while(move |(key, cell)| Some((key.strip_prefix(prefix)?, cell)))
    }

    /// Other values of `key` that were written concurrently and lost. They last until the key is written
    /// again or the document's history is shed.
    pub fn rivals(&self, key: &str) -> &[Cell] {
        self.rivals.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Sets a key from all its concurrent values: the highest stamp wins.
    pub fn resolve(&mut self, key: Arc<str>, mut values: Vec<Cell>) {
        values.sort();
        let Some(winner) = values.pop() else { return };
        values.retain(|rival| rival.json != winner.json);
        values.dedup();
        if values.is_empty() {
            self.rivals.remove(&key);
        } else {
            self.rivals.insert(key.clone(), values);
        }
        self.cells.insert(key, winner);
    }

    /// Makes an edit at `stamp`, and says whether anything changed. An unchanged value keeps its old stamp.
    pub fn apply(&mut self, edit: Edit, stamp: Stamp) -> bool {
        let before = self.cells.len();
        for key in &edit.forgotten {
            self.cells.remove(&**key);
            self.rivals.remove(&**key);
        }
        let mut changed = self.cells.len() < before;
        for Write { key, json, always } in edit.writes {
            if always || self.cell(&key).map_or("null", |cell| &cell.json) != &*json {
                self.rivals.remove(&key);
                self.cells.insert(key, Cell { stamp, json });
                changed = true;
            }
        }
        changed
    }
}

/// Writes to one document, made together under one stamp.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Edit {
    writes: Vec<Write>,
    forgotten: Vec<String>,
}

impl Edit {
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes a value unless the key already has it. `None` clears the key.
    pub fn set(self, key: impl Into<Arc<str>>, value: impl Serialize) -> Self {
        self.write(key.into(), value, false)
    }

    /// Writes even an unchanged value, for an event whose stamp is the fact.
    pub fn mark(self, key: impl Into<Arc<str>>, value: impl Serialize) -> Self {
        self.write(key.into(), value, true)
    }

    /// Drops a key for good. This sends the whole document again, so forget seldom and many at a time.
    pub fn forget(mut self, key: impl Into<String>) -> Self {
        self.forgotten.push(key.into());
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        self.writes.extend(other.writes);
        self.forgotten.extend(other.forgotten);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.forgotten.is_empty()
    }

    fn write(mut self, key: Arc<str>, value: impl Serialize, always: bool) -> Self {
        let json = serde_json::to_string(&value).expect("a field is plain data").into();
        self.writes.push(Write { key, json, always });
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Write {
    key: Arc<str>,
    json: Arc<str>,
    always: bool,
}
