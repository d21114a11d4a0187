//! Stamping this machine's writes.
//!
//! A writer's newest stamp stands for all its earlier ones, so its stamps must only rise, and no copy of this
//! machine may use it. A process can be copied while it runs, with its virtual machine. So a writer lasts for
//! one step, unless the node is connected. Then it lasts as long as the connection, which only one copy can keep,
//! and its writes are remembered until the relay has acknowledged them, in case this copy is the other one.

use std::collections::{BTreeMap, BTreeSet};

use belfry_domain::Stamp;
use rand::{RngExt, rngs::StdRng};

use crate::store::Name;

pub(super) struct Writer {
    last: Stamp,
    is_connected: bool,
    /// By writer: the present one, and earlier ones whose writes are not all acknowledged.
    unconfirmed: BTreeMap<u64, Unconfirmed>,
}

#[derive(Default)]
struct Unconfirmed {
    /// The time of the last write that was acknowledged.
    after: u64,
    /// By time, each with its document and the number of its parcel in the outbox.
    writes: BTreeMap<u64, (Name, u64)>,
}

/// A writer that a copy of this machine has gone on with.
pub(super) struct Shared {
    /// The last write that both copies are known to have.
    pub(super) last: Stamp,
    /// The documents that this copy has written since.
    pub(super) names: BTreeSet<Name>,
}

impl Writer {
    pub(super) fn new(rng: &mut StdRng) -> Self {
        Self { last: unused(rng), is_connected: false, unconfirmed: BTreeMap::new() }
    }

    pub(super) fn id(&self) -> u64 {
        self.last.writer
    }

    /// Call at the start of each step, and when the connection ends.
    pub(super) fn set_connected(&mut self, is_connected: bool, rng: &mut StdRng) {
        let was_connected = std::mem::replace(&mut self.is_connected, is_connected);
        if !(was_connected && is_connected) {
            self.renew(rng);
        }
    }

    pub(super) fn renew(&mut self, rng: &mut StdRng) {
        self.last = unused(rng);
    }

    /// A stamp at or just after `micros`. To go back in time, it takes a new writer.
    pub(super) fn stamp(&mut self, micros: u64, rng: &mut StdRng) -> Stamp {
        if self.last.micros > micros + MOST_AHEAD {
            self.renew(rng);
        }
        self.last.micros = micros.max(self.last.micros + 1);
        self.last
    }

    /// Notes a write that will go in `parcel` or soon after. Says whether it is already certain that no copy of
    /// this machine has its writer.
    pub(super) fn note(&mut self, stamp: Stamp, name: &Name, parcel: u64) -> bool {
        if self.is_connected {
            self.unconfirmed
                .entry(stamp.writer)
                .or_default()
                .writes
                .insert(stamp.micros, (name.clone(), parcel));
        }
        !self.is_connected
    }

    /// Returns the writes that have become certain, now that the relay has the parcels before `end`.
    pub(super) fn confirm(&mut self, end: u64) -> Vec<Stamp> {
        let mut confirmed = Vec::new();
        for (&writer, Unconfirmed { after, writes }) in &mut self.unconfirmed {
            while let Some(oldest) = writes.first_entry().filter(|oldest| oldest.get().1 < end) {
                *after = oldest.remove_entry().0;
                confirmed.push(Stamp { micros: *after, writer });
            }
        }
        self.unconfirmed
            .retain(|&writer, unconfirmed| writer == self.last.writer || !unconfirmed.writes.is_empty());
        confirmed
    }

    /// Gives up a writer if `stamp`, which came from the relay, bears it and was not made here.
    pub(super) fn take_if_shared(&mut self, stamp: Stamp, rng: &mut StdRng) -> Option<Shared> {
        let ours = self.unconfirmed.get(&stamp.writer)?;
        if stamp.micros <= ours.after || ours.writes.contains_key(&stamp.micros) {
            return None;
        }
        let Unconfirmed { after, writes } = self.unconfirmed.remove(&stamp.writer)?;
        self.renew(rng);
        let names = writes.into_values().map(|(name, _)| name).collect();
        Some(Shared { last: Stamp { micros: after, ..stamp }, names })
    }
}

/// The stamp of a new writer, which loses to every other. Its 49 bits take seven bytes to store.
pub(super) fn unused(rng: &mut StdRng) -> Stamp {
    Stamp { micros: 0, writer: rng.random::<u64>() >> 15 }
}

/// How far a stamp may run ahead of its time, in microseconds: more than right clocks differ by.
const MOST_AHEAD: u64 = 2_000_000;
