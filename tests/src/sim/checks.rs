//! The promises, as assertions.

use std::collections::BTreeSet;

use belfry_sync_proto::{DeviceFrame, Roster};
use serde_json::{Value, json};

use super::{
    Cluster, Device,
    model::{Held, Holder, Write},
    scenario::Run,
    work::{FEW, value},
};

impl Cluster {
    /// A machine that has reported a removal seals only under keys made after it.
    pub(super) fn check_secrecy(&mut self, machine: usize, frame: &DeviceFrame) {
        let sealed = match frame {
            DeviceFrame::Append(append) => &append.entry,
            DeviceFrame::Chunk { chunk, .. } => chunk,
            DeviceFrame::View { view, .. } => view,
            _ => return,
        };
        let (Some(shunned), Some(wire)) =
            (self.shunned.get(&machine), self.wire_of(Device::Machine(machine)))
        else {
            return;
        };
        let roster: &Roster =
            self.wires[&wire].roster.as_ref().expect("a machine seals nothing before the roster");
        assert_eq!(sealed.roster_length, roster.length(), "m{machine} sealed under an old roster");
        assert!(
            shunned.is_subset(roster.removed()) && !roster.needs_rotation(),
            "m{machine} sealed for a removed device"
        );
    }

    /// Whether a machine was sent a roster in which a device signs, beyond where an earlier one had it removed.
    pub(super) fn has_seen_a_usurper(&self, machine: usize) -> bool {
        let rosters = &self.rosters_sent[&machine];
        rosters.iter().enumerate().any(|(index, later)| {
            rosters[..index].iter().any(|earlier| {
                let mut beyond = later.changes().skip(earlier.common_length(later) as usize);
                beyond.any(|(author, _)| earlier.removed().contains(&author))
            })
        })
    }
}

impl Run {
    /// Once the faults have stopped, the members agree and have lost nothing.
    pub(super) async fn check(&mut self) {
        let mut members = Vec::from_iter(0..self.cluster.machines.len());
        members.retain(|machine| !self.witnesses.stay_out.contains(machine));
        let first = *members.first().expect("a run checks some machine");
        let relay = self.relay_of(first).expect("a member has a relay");
        let mut survive = self.model.held(Holder::Relay(relay)).clone();
        for &machine in &members {
            survive.extend(self.model.held(Holder::Machine(machine)).iter());
        }
        self.check_agreement(&members).await;
        self.collect();
        assert!(self.waits.is_empty(), "a call has no reply after {:?}", self.struck);
        let open = self.check_data(first, &survive).await;
        if self.is_phone_in_account(first).await {
            self.check_phone(first).await;
            self.check_pushes(&open);
        }
    }

    /// A removal that any member has reported is in effect on all.
    pub(super) async fn check_removals(&mut self, members: &[usize]) {
        let shunned = members.iter().filter_map(|machine| self.cluster.shunned.get(machine)).flatten();
        let shunned: BTreeSet<_> = shunned.copied().collect();
        for &machine in members {
            assert!(self.listed(machine).await.is_disjoint(&shunned), "m{machine} lists a removed device");
        }
    }

    async fn check_agreement(&mut self, members: &[usize]) {
        let mut statuses = Vec::new();
        for &machine in members {
            let status = self.read(machine, "status.show", json!({})).await;
            let first = statuses.first().unwrap_or(&status);
            let health = ["connected", "digest", "relay", "pending", "setAside", "waiting"]
                .map(|field| &status[field]);
            let wanted = [&json!(true), &first["digest"], &first["relay"], &json!(0), &json!([]), &json!([])];
            assert_eq!(health, wanted, "m{machine} against m{}, after {:?}", members[0], self.struck);
            statuses.push(status);
        }
        let identities: BTreeSet<_> = statuses.iter().map(|status| status["deviceId"].to_string()).collect();
        assert_eq!(identities.len(), members.len(), "two machines share an identity");
    }

    /// Returns the open asks.
    async fn check_data(&mut self, machine: usize, survive: &Held) -> Held {
        for register in self.model.registers() {
            let shown = self.shown(machine, register).await;
            let stamp = |write| self.cluster.observed.stamps.get(&value(write)).copied();
            self.model.check_register(register, shown, survive, stamp);
        }
        let unread = self.unread(machine).await;
        self.model.check_unread(&unread, survive);
        let mut open = Held::new();
        for row in 0..FEW {
            let shown = self.asks(machine, row).await;
            self.model.check_row(row, shown.as_ref(), survive);
            open.extend(shown.unwrap_or_default());
        }
        open
    }

    /// Only a removal takes it out. It is left behind only if the notice of a move may have been lost.
    async fn is_phone_in_account(&mut self, machine: usize) -> bool {
        let Some(id) = self.cluster.phones.first().map(|phone| phone.id()) else { return false };
        if !self.listed(machine).await.contains(&id) {
            let has_cause = self.model.may_have_removed(id) || self.witnesses.is_new_account;
            assert!(has_cause, "the phone has dropped out after {:?}", self.struck);
            return false;
        }
        let is_with_them = Some(&self.cluster.phones[0].placement.relay)
            == self.cluster.machines[machine].engine.destination();
        assert!(
            is_with_them || self.may_have_lost_the_notice(),
            "the phone was left behind after {:?}",
            self.struck
        );
        // It has heard of its removal, and the others have forgotten it.
        let is_out = self.cluster.phones[0].is_removed();
        assert!(!is_out || self.model.may_have_removed(id), "the phone thinks that it was removed");
        is_with_them && !is_out
    }

    /// It has every result, and sees what the machines see.
    async fn check_phone(&mut self, machine: usize) {
        let rows = self.read(machine, "work.list", json!({})).await;
        let phone = &self.cluster.phones[0];
        assert!(phone.online, "the phone is not connected after {:?}", self.struck);
        assert_eq!(phone.results.len(), phone.commands(), "a command has no result after {:?}", self.struck);
        assert_eq!(
            board(&phone.views["board"]),
            board(&rows),
            "the phone's board is stale after {:?}",
            self.struck
        );
    }

    /// An open question has rung the phone, or the push log has said why not.
    fn check_pushes(&mut self, open: &Held) {
        let phone = &self.cluster.phones[0];
        if self.model.may_have_removed(phone.id()) {
            return;
        }
        // A removed machine may have sent a question and not yet its push.
        let is_owed = |&&ask: &&usize| matches!(self.model.writes[ask], Write::Ask { by, .. } if !self.model.may_have_removed(by));
        for ask in open.iter().filter(is_owed).map(|&ask| value(ask)) {
            let is_told = phone.rung.contains(&ask) || self.cluster.observed.has_reason_for(&ask);
            assert!(is_told, "ask {ask} never reached the phone, after {:?}", self.struck);
        }
    }
}

fn board(rows: &Value) -> BTreeSet<String> {
    let describe = |row: &Value| {
        let asks = row["asks"].as_array().into_iter().flatten().map(|ask| &ask["id"]);
        format!("{} {} {} {:?}", row["id"], row["note"], row["muted"], Vec::from_iter(asks))
    };
    rows.as_array().into_iter().flatten().map(describe).collect()
}
