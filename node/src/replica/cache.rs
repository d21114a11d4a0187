//! The documents that are in memory.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use belfry_domain::{Fields, kinds::Filing};

use super::document::Document;
use crate::{Thresholds, store::Name};

#[derive(Default)]
pub(super) struct Cache {
    /// Its order never shows: it is only looked up, summed, or sorted first.
    documents: HashMap<Name, Cached>,
    uses: u64,
    uses_at_trim: u64,
}

pub(super) struct Cached {
    pub(super) document: Document,
    /// The fields and the waiting state that the database has.
    pub(super) stored: (Arc<Fields>, bool),
    /// How the database has it filed, once this run has stored it.
    pub(super) filed: Option<Filing>,
    last_use: u64,
}

impl Cache {
    pub(super) fn has(&self, name: &Name) -> bool {
        self.documents.contains_key(name)
    }

    /// The document must have been loaded since the last trim, or be unstored.
    pub(super) fn get(&mut self, name: &Name) -> &mut Cached {
        let cached = self.documents.get_mut(name).expect("a document is loaded before it is used");
        self.uses += 1;
        cached.last_use = self.uses;
        cached
    }

    pub(super) fn insert(&mut self, name: Name, document: Document) {
        self.uses += 1;
        let stored = (document.fields().clone(), document.is_waiting());
        self.documents.insert(name, Cached { document, stored, filed: None, last_use: self.uses });
    }

    pub(super) fn insert_if_missing(&mut self, name: &Name, document: Document) {
        if !self.has(name) {
            self.insert(name.clone(), document);
        }
    }

    /// Once the cache is over its limit, drops the least recently used documents that the database has.
    pub(super) fn trim(&mut self, unstored: &BTreeSet<Name>, thresholds: &Thresholds) {
        if self.uses - self.uses_at_trim < thresholds.uses_per_trim {
            return;
        }
        self.uses_at_trim = self.uses;
        let mut weight: usize = self.documents.values().map(|cached| cached.document.weight()).sum();
        if weight <= thresholds.cache_bytes {
            return;
        }
        let mut ages: Vec<_> =
            self.documents.values().map(|cached| (cached.last_use, cached.document.weight())).collect();
        ages.sort_unstable();
        let oldest_kept = ages.into_iter().find_map(|(last_use, own_weight)| {
            let fits = weight <= thresholds.cache_bytes * 3 / 4;
            weight -= own_weight;
            fits.then_some(last_use)
        });
        let oldest_kept = oldest_kept.unwrap_or(self.uses);
        self.documents.retain(|name, cached| cached.last_use >= oldest_kept || unstored.contains(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_keeps_the_recent_and_the_unstored_within_the_limit() {
        let mut cache = Cache::default();
        let names: Vec<_> = (0..50_000).map(|row| Name::new("work", &row.to_string())).collect();
        names.iter().for_each(|name| cache.insert(name.clone(), Document::default()));
        cache.get(&names[0]);

        cache.trim(&[names[1].clone()].into(), &Thresholds::default());

        assert_eq!([0, 1, 2, 49_999].map(|row| cache.has(&names[row])), [true, true, false, true]);
        assert!(cache.documents.len() * Document::default().weight() <= Thresholds::default().cache_bytes);
    }
}
