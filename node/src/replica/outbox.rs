//! What this machine has written and the relay has not acknowledged, in order and not yet sealed.

use std::collections::VecDeque;

use belfry_sync_proto::{Token, decode, encode};
use serde::{Deserialize, Serialize};

use super::Update;
use crate::{
    Thresholds,
    store::{Batch, Store, StoreError},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub(crate) updates: Vec<Update>,
    /// Notifications whose pushes are to be decided when this is sent.
    pub(crate) alerts: Vec<String>,
    /// Mail that these updates deal with, and the result for its sender.
    pub(crate) handled: Vec<(Token, Option<String>)>,
}

impl Parcel {
    pub(crate) fn size(&self) -> usize {
        let results = self.handled.iter().map(|(_, result)| 16 + result.as_ref().map_or(0, String::len));
        self.updates.iter().map(Update::size).chain(results).sum::<usize>() + self.alerts.len() * ALERT_BYTES
    }

    fn change_bytes(&self) -> u64 {
        self.changes().map(|update| update.size() as u64).sum()
    }

    /// The updates that change a document.
    pub(crate) fn changes(&self) -> impl Iterator<Item = &Update> {
        self.updates.iter().filter(|update| update.is_document())
    }
}

/// Kept in the replica's progress, so that a write need not read the outbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    /// Parcels are numbered from `first` up to, and not including, `end`.
    first: u64,
    end: u64,
    /// Of the changes, which whole documents can stand in for.
    bytes: u64,
    updates: u64,
}

pub(crate) struct Outbox {
    pub(super) tally: Tally,
    /// The newest parcels: all of them once [`Self::load`] has run.
    held: VecDeque<Parcel>,
    open: Parcel,
    open_size: usize,
    /// The range of numbers in the database.
    stored: (u64, u64),
    thresholds: Thresholds,
}

impl Outbox {
    pub(super) fn new(tally: Tally, thresholds: Thresholds) -> Self {
        let stored = (tally.first, tally.end);
        Self { tally, held: VecDeque::new(), open: Parcel::default(), open_size: 0, stored, thresholds }
    }

    pub(super) fn alert(&mut self, notification: String) {
        self.room_for(ALERT_BYTES).alerts.push(notification);
    }

    pub(super) fn handled(&mut self, mail: Token, result: Option<String>) {
        self.room_for(16 + result.as_ref().map_or(0, String::len)).handled.push((mail, result));
    }

    /// The number that the next parcel will get.
    pub(crate) fn end(&self) -> u64 {
        self.tally.end
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tally.first == self.tally.end && self.open_size == 0
    }

    pub(crate) fn updates(&self) -> u64 {
        self.tally.updates
    }

    /// The parcels from `number` on. The outbox must be loaded.
    pub(crate) fn from(&self, number: u64) -> impl Iterator<Item = (u64, &Parcel)> {
        (self.tally.first..).zip(&self.held).skip(number.saturating_sub(self.tally.first) as usize)
    }

    /// Drops the parcels before `end`. The outbox must be loaded.
    pub(super) fn acknowledge(&mut self, end: u64) -> Vec<Parcel> {
        let parcels: Vec<_> = self.held.drain(..end.saturating_sub(self.tally.first) as usize).collect();
        for parcel in &parcels {
            self.tally.first += 1;
            self.tally.bytes -= parcel.change_bytes();
            self.tally.updates -= parcel.changes().count() as u64;
        }
        if self.tally.updates == 0 {
            // Version 1 of the store counted more than the changes.
            self.tally.bytes = 0;
        }
        parcels
    }

    pub(super) fn push(&mut self, update: Update) {
        self.room_for(update.size()).updates.push(update);
    }

    /// Ends the parcel that is being filled.
    pub(super) fn close(&mut self) {
        if std::mem::take(&mut self.open_size) > 0 {
            let parcel = std::mem::take(&mut self.open);
            self.tally.end += 1;
            self.tally.bytes += parcel.change_bytes();
            self.tally.updates += parcel.changes().count() as u64;
            self.held.push_back(parcel);
        }
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.tally.bytes > self.thresholds.outbox_bytes
    }

    pub(super) fn has_unstored(&self) -> bool {
        self.stored.1 < self.tally.end
    }

    pub(super) async fn load(&mut self, store: &mut Store) -> Result<(), StoreError> {
        let missing = (self.tally.end - self.tally.first) as usize - self.held.len();
        if missing > 0 {
            for bytes in store.parcels().await?.iter().take(missing).rev() {
                self.held.push_front(decode(bytes).map_err(|_| StoreError::Damaged("outbox"))?);
            }
        }
        Ok(())
    }

    /// Keeps only what whole documents cannot stand in for. The outbox must be loaded and closed.
    pub(super) fn drop_updates(&mut self) {
        let parcels = self.acknowledge(self.tally.end);
        let alerts: Vec<_> = parcels.iter().flat_map(|parcel| &parcel.alerts).collect();
        alerts.iter().rev().take(KEPT_ALERTS).rev().for_each(|&alert| self.alert(alert.clone()));
        for (mail, result) in parcels.iter().flat_map(|parcel| &parcel.handled) {
            self.handled(*mail, result.clone());
        }
        let updates = parcels.into_iter().flat_map(|parcel| parcel.updates);
        updates.filter(|update| !update.is_document()).for_each(|horizon| self.push(horizon));
        self.close();
    }

    pub(super) fn store(&mut self, batch: &mut Batch) {
        if self.stored.0 < self.tally.first {
            batch.drop_parcels_before(self.tally.first);
        }
        let newest = (0..self.tally.end).rev().zip(self.held.iter().rev());
        for (number, parcel) in newest.take_while(|(number, _)| *number >= self.stored.1) {
            batch.put_parcel(number, encode(parcel));
        }
        self.stored = (self.tally.first, self.tally.end);
    }

    fn room_for(&mut self, size: usize) -> &mut Parcel {
        if self.open_size + size > self.thresholds.batch_bytes {
            self.close();
        }
        self.open_size += size;
        &mut self.open
    }
}

/// What an alert counts for: about one push.
const ALERT_BYTES: usize = 1024;

/// More than the inbox holds, so the notifications of any older alerts have expired.
const KEPT_ALERTS: usize = 16_384;
