//! What the outcome may be, worked out from what people did and with no knowledge of how sync works.
//!
//! Every write has a number, which is also its value. The model tracks who is *known* to hold each one: its
//! author once it is acknowledged, and whoever has synced since. A restore takes knowledge away. A write that a
//! surviving member or its relay is known to hold must be in the outcome, unless a later one has replaced it.

use std::collections::{BTreeMap, BTreeSet};

use belfry_domain::Stamp;
use belfry_sync_proto::DeviceId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Machine(usize),
    Relay(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Write {
    /// A value for a register, made while the machine showed the value of `over`.
    Set {
        register: Register,
        over: Option<usize>,
    },
    /// A joiner's setting, which fills its key only if the account has not set it.
    Fill(Register),
    Start {
        row: usize,
    },
    Ask {
        row: usize,
        by: DeviceId,
    },
    Answer {
        row: usize,
        ask: usize,
    },
    /// Made while the machine showed these open asks, and was known to hold these writes.
    Delete {
        row: usize,
        saw: Held,
        knew: Held,
    },
    Notify,
    Read {
        notification: usize,
    },
    Remove(DeviceId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Register {
    Note(usize),
    Setting(usize),
}

pub(super) type Held = BTreeSet<usize>;

#[derive(Default)]
pub(super) struct Model {
    /// Every write that was tried, since one that was never acknowledged may still have taken effect.
    pub(super) writes: Vec<Write>,
    held: BTreeMap<Holder, Held>,
}

impl Model {
    pub(super) fn attempt(&mut self, write: Write) -> usize {
        self.writes.push(write);
        self.writes.len() - 1
    }

    pub(super) fn held(&mut self, holder: Holder) -> &mut Held {
        self.held.entry(holder).or_default()
    }

    /// A machine has joined an account, whose settings come before its own.
    pub(super) fn join(&mut self, machine: usize) {
        for write in self.held(Holder::Machine(machine)).clone() {
            if let Write::Set { register: register @ Register::Setting(_), .. } = self.writes[write] {
                let fill = self.attempt(Write::Fill(register));
                self.held(Holder::Machine(machine)).remove(&write);
                self.held(Holder::Machine(machine)).insert(fill);
            }
        }
    }

    pub(super) fn registers(&self) -> BTreeSet<Register> {
        let registers = self.writes.iter().filter_map(|write| match write {
            Write::Set { register, .. } => Some(*register),
            _ => None,
        });
        registers.collect()
    }

    pub(super) fn may_have_removed(&self, device: DeviceId) -> bool {
        self.writes.contains(&Write::Remove(device))
    }

    /// Panics unless a register may show `shown`, given the writes that had to `survive`.
    pub(super) fn check_register(
        &self,
        register: Register,
        shown: Option<usize>,
        survive: &Held,
        stamp: impl Fn(usize) -> Option<Stamp>,
    ) {
        for &write in survive {
            let is_set = matches!(self.writes[write], Write::Set { register: set, .. } if set == register);
            if !is_set && self.writes[write] != Write::Fill(register) {
                continue;
            }
            let shown = shown.unwrap_or_else(|| panic!("{register:?} is empty, so write {write} was lost"));
            let mut replaced = std::iter::successors(self.over(write), |&older| self.over(older));
            assert!(replaced.all(|older| older != shown), "{register:?} went back to {shown} from {write}");
            // A write whose commit failed gave no news, so its stamp is not known.
            if let Some(winner) = stamp(shown).filter(|_| is_set) {
                let loser = stamp(write).expect("an acknowledged write has a stamp");
                assert!(winner >= loser, "{register:?} shows {shown}, and {write} has the later stamp");
            }
        }
    }

    /// Panics unless a row may show these open asks, or with `None` be gone.
    pub(super) fn check_row(&self, row: usize, shown: Option<&Held>, survive: &Held) {
        let of_row = || self.writes.iter().enumerate().filter(|(_, write)| write.row() == Some(row));
        for (number, write) in of_row() {
            if let Write::Ask { .. } = write {
                let mut ends = of_row().filter(|(_, other)| other.ends(number)).map(|(end, _)| end);
                if shown.is_some_and(|open| open.contains(&number)) {
                    let end = ends.find(|end| survive.contains(end));
                    assert_eq!(end, None, "ask {number} on row {row} is open again");
                } else {
                    let is_lost = survive.contains(&number) && ends.next().is_none();
                    assert!(
                        !is_lost,
                        "ask {number} on row {row} was neither answered nor seen by a deletion"
                    );
                }
            } else if let Write::Delete { knew, .. } = write {
                let is_edit = |write: &Write| !matches!(write, Write::Delete { .. });
                let is_final = of_row().all(|(other, write)| !is_edit(write) || knew.contains(&other));
                let has_come_back = is_final && survive.contains(&number) && shown.is_some();
                assert!(!has_come_back, "row {row} came back after deletion {number}");
            }
        }
    }

    /// Panics if one of these notifications was read.
    pub(super) fn check_unread(&self, unread: &Held, survive: &Held) {
        for &write in survive {
            if let Write::Read { notification } = self.writes[write] {
                assert!(!unread.contains(&notification), "notification {notification} is unread again");
            }
        }
    }

    fn over(&self, write: usize) -> Option<usize> {
        match self.writes[write] {
            Write::Set { over, .. } => over,
            _ => None,
        }
    }
}

impl Write {
    fn row(&self) -> Option<usize> {
        match *self {
            Self::Start { row }
            | Self::Ask { row, .. }
            | Self::Answer { row, .. }
            | Self::Delete { row, .. } => Some(row),
            _ => None,
        }
    }

    fn ends(&self, open: usize) -> bool {
        match self {
            Self::Answer { ask, .. } => *ask == open,
            Self::Delete { saw, .. } => saw.contains(&open),
            _ => false,
        }
    }
}
