//! What a machine has lately been told of its rows, so that a report which comes twice counts once, and one which
//! comes late undoes nothing newer.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Event, Seen, Stamp, Turn, Work};

/// In the order of their arrival.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Receipts(VecDeque<Receipt>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub key: u64,
    pub row: String,
    /// When the reported thing happened.
    pub at: Timestamp,
    pub effect: Effect,
}

/// What a report does to its row, as far as the order of reports matters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    /// It begins or ends a turn.
    Turn,
    Ask,
    /// It withdraws every ask of one agent.
    Sweep,
    Other,
}

impl Receipts {
    /// Also the most reports that may be repeated together after a crash.
    pub const KEPT: usize = 256;

    pub fn has(&self, key: u64) -> bool {
        self.0.iter().any(|receipt| receipt.key == key)
    }

    pub fn add(&mut self, receipt: Receipt) {
        if self.0.len() >= Self::KEPT {
            self.0.pop_front();
        }
        self.0.push_back(receipt);
    }

    /// Keeps the list short. Call it only when no late report is waiting, since one may be of any age.
    pub fn forget_old(&mut self, now: Timestamp) {
        self.0.retain(|receipt| now.duration_since(receipt.at) < REMEMBERED);
    }

    /// Whether an event that happened `at` would undo what has happened to its row since.
    pub fn overtake(&self, row: &str, work: Work, event: &Event, at: Timestamp, now: Timestamp) -> bool {
        // A time in the future comes from a wrong clock, and says nothing of the order.
        let is_later = |time: Timestamp| at < time && time <= now;
        let withdraws_asks = matches!(event.effect(), Effect::Turn | Effect::Sweep);
        let is_undone = |receipt: &Receipt| match receipt.effect {
            Effect::Turn => true,
            Effect::Ask => withdraws_asks,
            Effect::Sweep | Effect::Other => false,
        };
        let mut later = self.0.iter().filter(|receipt| receipt.row == row && is_later(receipt.at));
        later.any(is_undone) || work.decided_against(event).is_some_and(|stamp| is_later(stamp.time()))
    }
}

impl Event {
    pub fn effect(&self) -> Effect {
        match self {
            Self::Prompted { .. }
            | Self::Resumed
            | Self::Finished { delegating: false, .. }
            | Self::Failed { .. }
            | Self::Interrupted
            | Self::Closed => Effect::Turn,
            Self::Asked(_) => Effect::Ask,
            Self::Cleared { call: None, .. } | Self::Finished { delegating: true, .. } => Effect::Sweep,
            Self::Opened { .. }
            | Self::Busy
            | Self::Ran { .. }
            | Self::Cleared { .. }
            | Self::Said { .. } => Effect::Other,
        }
    }
}

impl Work<'_> {
    /// When somebody last made a decision that this event would reverse. To settle a row is no decision on an ask
    /// that the person has not seen.
    fn decided_against(self, event: &Event) -> Option<Stamp> {
        let is_declared = matches!(self.turn(), Turn::Ended(end) if end.declared);
        let is_settled = self.0.get::<Seen>("settled").is_some();
        match event {
            Event::Prompted { .. } if is_settled => {
                self.0.stamp("settled").max(self.ended_at().filter(|_| is_declared))
            }
            Event::Prompted { .. } | Event::Resumed | Event::Asked(_) if is_declared => self.ended_at(),
            _ => None,
        }
    }
}

/// Many times as long as a hook takes to give up on the node.
const REMEMBERED: SignedDuration = SignedDuration::from_mins(1);
