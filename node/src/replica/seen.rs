//! A set of writes, as the newest stamp of each writer.

use std::collections::{BTreeMap, BTreeSet};

use belfry_domain::Stamp;
use serde::{Deserialize, Serialize};

/// One writer's stamps only rise, and its changes arrive in order, so its newest stands for all the earlier ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seen(BTreeMap<u64, u64>);

impl Seen {
    pub(super) const NONE: &Self = &Self(BTreeMap::new());

    pub(super) fn covers(&self, stamp: Stamp) -> bool {
        self.0.get(&stamp.writer).is_some_and(|&micros| stamp.micros <= micros)
    }

    pub(super) fn includes(&self, other: &Self) -> bool {
        other.stamps().all(|stamp| self.covers(stamp))
    }

    pub(super) fn newest(&self) -> u64 {
        self.0.values().copied().max().unwrap_or(0)
    }

    pub(super) fn stamps(&self) -> impl ExactSizeIterator<Item = Stamp> + Clone {
        self.0.iter().map(|(&writer, &micros)| Stamp { micros, writer })
    }

    pub(super) fn extend(&mut self, stamps: impl IntoIterator<Item = Stamp>) {
        for stamp in stamps {
            let newest = self.0.entry(stamp.writer).or_default();
            *newest = stamp.micros.max(*newest);
        }
    }

    /// Stops covering what a writer wrote after `last`.
    pub(super) fn cut_back(&mut self, last: Stamp) {
        self.0.entry(last.writer).and_modify(|newest| *newest = last.micros.min(*newest));
    }

    /// Drops the writers that `horizon` covers, but for the `present` ones and the newest `keep` of the others.
    pub(super) fn trim(&mut self, present: &BTreeSet<u64>, keep: usize, horizon: &Self) {
        let mut past: Vec<_> = self.stamps().filter(|stamp| !present.contains(&stamp.writer)).collect();
        past.sort_unstable();
        for stamp in past.into_iter().rev().skip(keep).filter(|&stamp| horizon.covers(stamp)) {
            self.0.remove(&stamp.writer);
        }
    }
}
