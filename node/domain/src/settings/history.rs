//! What each key of a document was before, and which of those values lost a conflict.
//!
//! Every write adds a field `history/<key>/<id>` that names the newest entry its machine had seen. An entry that
//! was overtaken although no other names it was never seen by its successor: that is a conflict.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cell, Edit, Fields, Stamp};

/// Who makes one write.
#[derive(Clone, Debug)]
pub struct Author {
    pub machine: String,
    /// Random, and without a slash.
    pub write_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// `None` when the key was cleared.
    pub value: Option<Value>,
    pub was: Option<Value>,
    pub machine: String,
    pub saw: Option<String>,
    pub is_undo: bool,
    /// Set for what merges by element, and so cannot conflict.
    pub merges: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub id: String,
    pub stamp: Stamp,
    pub record: Record,
    pub lost: bool,
}

impl Author {
    /// The record of a write made with all of `fields` in sight.
    pub fn record(&self, fields: &Fields, key: &str, was: Option<Value>, value: Option<Value>) -> Record {
        let prefix = format!("{PREFIX}{key}/");
        let saw = fields.under(&prefix).max_by_key(|(_, cell)| cell.stamp).map(|(id, _)| id.into());
        Record { value, was, machine: self.machine.clone(), saw, ..Record::default() }
    }

    /// Ids count up, which keeps a machine's entries in order when joining an account levels their stamps.
    pub fn file(&self, key: &str, record: &Record) -> Edit {
        let seen = record.saw.as_ref().and_then(|id| id.split_once('-')?.0.parse::<u32>().ok());
        let number = seen.unwrap_or(0).saturating_add(1);
        Edit::new().set(format!("{PREFIX}{key}/{number:010}-{}", self.write_id), record)
    }
}

/// The entries of one key, oldest first.
pub fn of(fields: &Fields, key: &str) -> Vec<Entry> {
    entries(key, fields.under(&format!("{PREFIX}{key}/")).collect())
}

/// The entries of every key, oldest first.
pub fn all(fields: &Fields) -> Vec<Entry> {
    let mut all: Vec<_> = by_key(fields).into_iter().flat_map(|(key, cells)| entries(key, cells)).collect();
    all.sort_by_key(|entry| entry.stamp);
    all
}

/// The losers that nobody has been told of, and the edit that says they have been now.
pub fn new_conflicts(fields: &Fields) -> (Vec<Entry>, Edit) {
    let has_two_writers =
        |cells: &Cells| cells.iter().any(|(_, cell)| cell.stamp.writer != cells[0].1.stamp.writer);
    let contested = by_key(fields).into_iter().filter(|(_, cells)| has_two_writers(cells));
    let losers: Vec<_> = contested
        .flat_map(|(key, cells)| entries(key, cells))
        .filter(|entry| entry.lost && fields.cell(&told(&entry.key, &entry.id)).is_none())
        .collect();
    let edit = losers.iter().fold(Edit::new(), |edit, entry| edit.set(told(&entry.key, &entry.id), true));
    (losers, edit)
}

/// Keeps a document bounded; most of the time it is empty. Every key keeps its newest entry before any keeps
/// a second, so that one busy key does not push out the others.
pub fn tidy(fields: &Fields) -> Edit {
    let cleared = || fields.cells().filter(|(_, cell)| &*cell.json == "null");
    let mut edit = Edit::new();
    if cleared().count() > CLEARED_FIELDS {
        edit = cleared().fold(edit, |edit, (field, _)| edit.forget(&**field));
    }
    if fields.under(PREFIX).map(|(_, cell)| weight(cell)).sum::<usize>() <= 2 * KEPT_BYTES {
        return edit;
    }
    let mut ranked = Vec::new();
    for (key, mut cells) in by_key(fields) {
        cells.sort_by_key(|(_, cell)| cell.stamp);
        ranked.extend(cells.into_iter().rev().enumerate().map(|(age, (id, cell))| (age, key, id, cell)));
    }
    ranked.sort_by_key(|(age, _, _, cell)| (*age, std::cmp::Reverse(cell.stamp)));
    let mut used = 0;
    for (_, key, id, cell) in ranked {
        used += weight(cell);
        if used > KEPT_BYTES {
            edit = edit.forget(format!("{PREFIX}{key}/{id}")).forget(told(key, id));
        }
    }
    edit
}

/// The stamp that a field of another document takes among `fields`: an entry goes before all those of its key.
pub(super) fn stamp_before(fields: &Fields, field: &str, stamp: Stamp) -> Stamp {
    let Some((key, _)) = field.strip_prefix(PREFIX).and_then(|rest| rest.rsplit_once('/')) else {
        return stamp;
    };
    match fields.under(&format!("{PREFIX}{key}/")).map(|(_, cell)| cell.stamp).min() {
        Some(first) => stamp.min(Stamp { micros: first.micros.saturating_sub(1), writer: 0 }),
        None => stamp,
    }
}

type Cells<'a> = Vec<(&'a str, &'a Cell)>;

fn by_key(fields: &Fields) -> BTreeMap<&str, Cells<'_>> {
    let mut keys = BTreeMap::<_, Cells>::new();
    for (rest, cell) in fields.under(PREFIX) {
        if let Some((key, id)) = rest.rsplit_once('/') {
            keys.entry(key).or_default().push((id, cell));
        }
    }
    keys
}

fn entries(key: &str, mut cells: Cells) -> Vec<Entry> {
    cells.sort_by_key(|(_, cell)| cell.stamp);
    let read = |(id, cell): (&str, &Cell)| {
        Some(Entry { key: key.into(), id: id.into(), stamp: cell.stamp, record: cell.value()?, lost: false })
    };
    let mut entries: Vec<_> = cells.into_iter().filter_map(read).collect();
    let seen: BTreeSet<_> = entries.iter().filter_map(|entry| entry.record.saw.clone()).collect();
    for next in 1..entries.len() {
        let Entry { id, record, .. } = &entries[next - 1];
        entries[next - 1].lost =
            !record.merges && !seen.contains(id) && record.value != entries[next].record.value;
    }
    entries
}

fn told(key: &str, id: &str) -> String {
    format!("told/{key}/{id}")
}

/// Every entry counts as at least this much, which bounds their number as well as their size.
fn weight(cell: &Cell) -> usize {
    cell.json.len().max(KEPT_BYTES / KEPT_ENTRIES)
}

const PREFIX: &str = "history/";
/// History is cut back to these when it has grown to twice as much, since every write pays for its document's
/// size and every cut sends the whole document.
pub const KEPT_ENTRIES: usize = 200;
const KEPT_BYTES: usize = 128 << 10;
/// A cleared field keeps a deletion from being undone by a machine that was away, so they go seldom.
const CLEARED_FIELDS: usize = 4_000;
