//! Sending: first the documents that the relay is owed, then the outbox.
//!
//! Updates are sealed here and not when they are made, so they always go under the newest key.

use std::collections::VecDeque;

use belfry_sync_proto::{Append, DeviceFrame, Handled, Purpose, push::PushOrder};

use super::session::Session;
use crate::{
    Name, StoreError,
    actions::{ActionError, Caller, Context},
    alerts,
    engine::State,
    replica::{Parcel, Update},
};

#[derive(Default)]
pub(super) struct Sending {
    next_number: u64,
    in_flight: VecDeque<(u64, Cargo)>,
    owed: Owed,
    next_parcel: u64,
    /// As many appends are in flight as may be, so some writes may not have gone.
    pub(super) is_held_up: bool,
}

enum Cargo {
    Owed(Vec<Name>),
    ParcelsBefore(u64),
}

enum Owed {
    After(Name),
    AllSent,
}

impl Default for Owed {
    fn default() -> Self {
        Self::After(Name::default())
    }
}

impl Sending {
    /// The roster has changed, so the relay may have ignored whatever is in flight.
    pub(super) fn rewind(&mut self) {
        *self = Self { next_number: self.next_number, ..Self::default() };
    }
}

impl Session {
    /// Whether every parcel before `end` has been sent on this connection.
    pub(super) fn has_sent(&self, end: u64) -> bool {
        self.can_seal()
            && self.full.is_none()
            && matches!(self.sending.owed, Owed::AllSent)
            && self.sending.next_parcel >= end
    }

    /// Whether the relay has acknowledged all that this machine holds, and no checkpoint is being read from it.
    pub(super) fn has_delivered_all(&self, state: &State) -> bool {
        self.has_sent(0)
            && self.sending.in_flight.is_empty()
            && state.replica.outbox.is_empty()
            && self.upload.is_none()
    }

    pub(super) async fn send(&mut self, state: &mut State) -> Result<(), StoreError> {
        if self.full.is_some() {
            return self.send_pushes_alone(state).await;
        }
        while self.can_seal() && self.sending.in_flight.len() < state.replica.thresholds.appends_in_flight {
            if let Owed::After(name) = &self.sending.owed {
                let page = state.replica.page(name, true).await?;
                self.send_owed(state, &page);
            } else if !self.send_parcels(state).await? {
                break;
            }
        }
        self.sending.is_held_up = self.sending.in_flight.len() >= state.replica.thresholds.appends_in_flight;
        Ok(())
    }

    /// Says whether the acknowledgement was in order.
    pub(super) fn acknowledged(&mut self, state: &mut State, number: u64) -> bool {
        match self.sending.in_flight.pop_front_if(|(oldest, _)| *oldest == number) {
            Some((_, Cargo::Owed(names))) => {
                state.replica.progress.since_checkpoint += names.len() as u64;
                self.views.outdate_all();
                state.replica.settle_owed(names);
            }
            Some((_, Cargo::ParcelsBefore(end))) => {
                for update in state.replica.acknowledge(end).iter().flat_map(Parcel::changes) {
                    state.replica.progress.since_checkpoint += 1;
                    self.views.outdate(&update.name.kind);
                }
            }
            // One from before a rewind, which will be sent again.
            None => return self.sending.in_flight.front().is_none_or(|(oldest, _)| number < *oldest),
        }
        state.replica.progress.roster_floor = state.account.roster.length();
        true
    }

    fn send_owed(&mut self, state: &mut State, page: &[Update]) {
        let Some(last) = page.last() else {
            self.sending.owed = Owed::AllSent;
            return;
        };
        self.sending.owed = Owed::After(last.name.clone());
        let names = page.iter().map(|update| update.name.clone()).collect();
        let number = self.append(state, &Update::pack(page), Vec::new(), Vec::new());
        self.sending.in_flight.push_back((number, Cargo::Owed(names)));
    }

    /// Sends as many parcels as fill one entry, and says whether there were any.
    async fn send_parcels(&mut self, state: &mut State) -> Result<bool, StoreError> {
        state.replica.seal();
        state.replica.load_outbox().await?;
        let (mut size, room) = (0, state.replica.thresholds.batch_bytes);
        let parcels = state.replica.outbox.from(self.sending.next_parcel).take_while(|(_, parcel)| {
            let is_first = size == 0;
            size += parcel.size();
            is_first || size <= room
        });
        let parcels: Vec<_> = parcels.collect();
        let Some(end) = parcels.last().map(|(number, _)| number + 1) else {
            self.sending.next_parcel = state.replica.outbox.end();
            return Ok(false);
        };
        let packed = Update::pack(parcels.iter().flat_map(|(_, parcel)| &parcel.updates));
        let notifications: Vec<_> = parcels.iter().flat_map(|(_, parcel)| parcel.alerts.clone()).collect();
        let mail: Vec<_> = parcels.iter().flat_map(|(_, parcel)| parcel.handled.clone()).collect();
        let pushes = push_orders(state, &notifications).await?;
        let handled = mail.into_iter().map(|(id, result)| {
            let result = result.and_then(|result| self.seal(state, Purpose::Result, result.as_bytes()));
            Handled { id, result }
        });
        let handled = handled.collect();
        self.sending.next_parcel = end;
        let number = self.append(state, &packed, pushes, handled);
        self.sending.in_flight.push_back((number, Cargo::ParcelsBefore(end)));
        Ok(true)
    }

    /// The relay takes no entry from a full account, but it takes the pushes beside one, and views.
    async fn send_pushes_alone(&mut self, state: &mut State) -> Result<(), StoreError> {
        while self.can_seal() {
            state.replica.seal();
            state.replica.load_outbox().await?;
            let Some((number, parcel)) = state.replica.outbox.from(self.sending.next_parcel).next() else {
                break;
            };
            self.sending.next_parcel = number + 1;
            parcel.changes().for_each(|update| self.views.outdate(&update.name.kind));
            let notifications = parcel.alerts.clone();
            let pushes = push_orders(state, &notifications).await?;
            if !pushes.is_empty() {
                self.append(state, &Update::pack([]), pushes, Vec::new());
            }
        }
        Ok(())
    }

    /// Returns the append's number.
    fn append(
        &mut self,
        state: &mut State,
        packed: &[u8],
        pushes: Vec<PushOrder>,
        handled: Vec<Handled>,
    ) -> u64 {
        let entry =
            self.seal(state, Purpose::Entry, packed).expect("a settled roster has a key for this machine");
        let number = self.sending.next_number;
        self.sending.next_number += 1;
        state.send(DeviceFrame::Append(Append { number, entry, pushes, handled }));
        number
    }
}

async fn push_orders(state: &mut State, notifications: &[String]) -> Result<Vec<PushOrder>, StoreError> {
    if notifications.is_empty() {
        return Ok(Vec::new());
    }
    let mut cx = Context::new(state, Caller::Node);
    let orders = alerts::orders(&mut cx, notifications).await.or_else(ActionError::or_default)?;
    cx.finish().await?;
    Ok(orders)
}
