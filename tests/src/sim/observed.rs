//! What the machines' news has shown, kept for longer than the machines keep it.

use std::collections::{BTreeMap, BTreeSet};

use belfry_domain::{
    Stamp,
    notifications::{
        self, Notification,
        delivery::{self, Delivery, State},
    },
};
use belfry_node::Changed;
use jiff::Timestamp;

#[derive(Default)]
pub(super) struct Observed {
    /// The stamp under which each text was first written.
    pub(super) stamps: BTreeMap<String, Stamp>,
    /// The ask of each notification.
    asks: BTreeMap<String, String>,
    /// Notifications whose push was not sent, with a reason in the log.
    excused: BTreeSet<String>,
}

impl Observed {
    /// A document has changed on a machine whose clock shows `clock`.
    pub(super) fn note(&mut self, Changed { name, before, after, local }: &Changed, clock: Timestamp) {
        let written = after.cells().filter(|(key, cell)| *local && before.cell(key) != Some(cell));
        for (_, cell) in written {
            if let Some(text) = cell.value() {
                self.stamps.entry(text).or_insert(cell.stamp);
            }
        }
        match name.kind.as_str() {
            notifications::KIND => {
                let ask = Notification::read(after).and_then(|notification| notification.notice.ask);
                self.asks.extend(ask.map(|ask| (name.id.clone(), ask.id)));
            }
            delivery::KIND => {
                let has_reason = |delivery: &Delivery| {
                    let status = delivery.status(clock);
                    matches!(status.state, State::Suppressed | State::Failed) && status.reason.is_some()
                };
                self.excused
                    .extend(Delivery::read(after).filter(has_reason).map(|it| it.decided.notification));
            }
            _ => {}
        }
    }

    /// Whether the push log has said why this ask's push was not sent.
    pub(super) fn has_reason_for(&self, ask: &str) -> bool {
        self.excused.iter().any(|notification| self.asks.get(notification).is_some_and(|its| its == ask))
    }
}
