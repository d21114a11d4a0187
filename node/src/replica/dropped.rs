//! The rule for a field that one copy of a document has and another lacks: if the other has seen it, it was
//! dropped, and otherwise it is new.

use std::{collections::BTreeSet, sync::Arc};

use belfry_domain::{Cell, Fields, kinds};

use super::seen::Seen;

pub(super) type Keys = BTreeSet<Arc<str>>;

/// One copy of a document, and all that its machine is known to have seen.
pub(super) struct Witness<'a> {
    pub(super) generation: u64,
    pub(super) fields: &'a Fields,
    pub(super) seen: &'a Seen,
    pub(super) horizon: &'a Seen,
}

impl Witness<'_> {
    /// The keys of those `cells`, from another copy in `generation`, that this one has dropped.
    pub(super) fn has_dropped<'a>(
        &self,
        kind: &str,
        generation: u64,
        cells: impl Iterator<Item = (&'a Arc<str>, &'a Cell)> + Clone,
    ) -> Keys {
        // One unseen edit brings a deleted document back, and not only the fields that it touched.
        let revives = self.fields.is_empty() && cells.clone().any(|(_, cell)| !self.knows(cell));
        // The edit alone may have got here first.
        let completes_revival = |cell: &Cell| {
            !self.fields.is_empty() && generation >= self.generation && self.seen.covers(cell.stamp)
        };
        let is_dropped = |&(key, cell): &(&Arc<str>, &Cell)| {
            let is_missing = self.fields.cell(key).is_none() && self.knows(cell);
            is_missing && !((revives || completes_revival(cell)) && kinds::comes_back(kind, key))
        };
        cells.filter(is_dropped).map(|(key, _)| key.clone()).collect()
    }

    fn knows(&self, cell: &Cell) -> bool {
        self.seen.covers(cell.stamp) || self.horizon.covers(cell.stamp)
    }
}
