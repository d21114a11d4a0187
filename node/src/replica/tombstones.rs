//! When to look for tombstones to prune, so that each look is paid for by the deletions before it.

use std::collections::BTreeMap;

/// By kind of document.
#[derive(Default)]
pub(super) struct Tombstones(BTreeMap<String, Count>);

struct Count {
    /// Made since the last look.
    fresh: u32,
    /// Left by it, since the horizon did not cover them yet.
    kept: u32,
}

impl Tombstones {
    pub(super) fn add(&mut self, kind: &str) {
        // The first of a run is enough, or a node that restarts often would never look.
        let count = self.0.entry(kind.to_owned()).or_insert(Count { fresh: u32::MAX, kept: 0 });
        count.fresh = count.fresh.saturating_add(1);
    }

    /// The kinds that have gained at `least` so many.
    pub(super) fn due(&self, least: u32) -> Vec<String> {
        let due = self.0.iter().filter(|(_, count)| count.fresh >= least.max(count.kept / 4));
        due.map(|(kind, _)| kind.clone()).collect()
    }

    pub(super) fn pruned(&mut self, kind: String, kept: u32) {
        self.0.insert(kind, Count { fresh: 0, kept });
    }
}
