//! Ending every fault, and doing what the manual tells a person to.
//!
//! A machine may be out of the account for three reasons, and each is checked before it joins again:
//!
//! - It was removed, or was struck off since it had not connected before its code expired.
//! - A relay lost its record and went on without it, and no member knew of it, or the one that added it is out too.
//! - It has seen a roster that a device went on signing after its removal, as a relay that lost the removal allows.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use belfry_sync_proto::DeviceId;
use rand::RngExt;
use serde_json::json;

use super::{machine::Power, model::Holder, scenario::Run};

#[derive(Default)]
pub(super) struct Witnesses {
    /// The devices that each machine has been seen to list.
    knew: BTreeMap<usize, BTreeSet<DeviceId>>,
    /// The device that added each machine, but for the first ones.
    sponsors: BTreeMap<usize, DeviceId>,
    /// Removed machines that nobody has brought back.
    pub(super) stay_out: BTreeSet<usize>,
    /// Machines that have joined again.
    pub(super) rejoined: BTreeSet<usize>,
    /// Devices that moved the account before the old relay had seen them, and so may be struck off there.
    pub(super) strangers: BTreeSet<DeviceId>,
    /// No member was left, so one machine has begun a new account.
    pub(super) is_new_account: bool,
}

impl Witnesses {
    pub(super) fn sponsor(&mut self, machine: usize, sponsor: DeviceId) {
        self.sponsors.insert(machine, sponsor);
    }

    /// The machine has been restored from a backup.
    pub(super) fn forget(&mut self, machine: usize) {
        self.knew.remove(&machine);
    }
}

impl Run {
    pub(super) async fn heal(&mut self) {
        self.end_faults().await;
        self.cluster.come_to_rest().await;
        self.cluster.time += LONGEST_HOLD;
        self.cluster.come_to_rest().await;
        let mut refused = Vec::new();
        if self.may_have_lost_the_notice() {
            for machine in 0..self.cluster.machines.len() {
                let outcome = self
                    .cluster
                    .call(machine, "relay.use", json!({"link": self.cluster.relay_link(1)}))
                    .await;
                refused.extend(outcome.is_err_and(|error| error.contains(NOT_A_MEMBER)).then_some(machine));
            }
            self.cluster.come_to_rest().await;
        }
        self.collect();
        self.bring_back(&refused).await;
    }

    /// Call before a relay loses or leaves behind its roster.
    pub(super) async fn note_witnesses(&mut self) {
        for machine in 0..self.cluster.machines.len() {
            if !matches!(self.cluster.machines[machine].power, Power::Asleep { .. }) {
                let listed = self.listed(machine).await;
                self.witnesses.knew.entry(machine).or_default().extend(listed);
            }
        }
    }

    pub(super) async fn listed(&mut self, machine: usize) -> BTreeSet<DeviceId> {
        let devices = self.read(machine, "devices.list", json!({})).await;
        let ids =
            devices.as_array().expect("a list").iter().map(|device| device["id"].as_str()?.parse().ok());
        ids.collect::<Option<_>>().expect("each device has an id")
    }

    async fn end_faults(&mut self) {
        self.cluster.doomed.clear();
        for relay in 0..self.cluster.relays.len() {
            self.cluster.relays[relay].is_doomed = false;
            self.cluster.relays[relay].fill_disk(false).await;
            if self.cluster.has_had_a_quota {
                self.cluster.set_quota(relay, None).await;
            }
        }
        for machine in 0..self.cluster.machines.len() {
            self.cluster.machines[machine].fill_disk(false).await;
            self.cluster.start(machine).await;
            self.cluster.machines[machine].cut_off = false;
        }
        self.note_witnesses().await;
        let harmed = self.cluster.wires.iter().filter(|(_, wire)| wire.losing != (false, false));
        for id in Vec::from_iter(harmed.map(|(&id, _)| id)) {
            self.cluster.cut(id).await;
        }
    }

    /// `refused` are the machines that the account's new relay has turned away, so that they stay at the old.
    async fn bring_back(&mut self, refused: &[usize]) {
        let (mut members, mut forgotten, mut out) = (Vec::new(), Vec::new(), Vec::new());
        for machine in 0..self.cluster.machines.len() {
            let status = self.read(machine, "status.show", json!({})).await;
            let problem = status["problem"].as_str().unwrap_or_default();
            if status["removed"] == true {
                self.check_ending(machine, problem);
                out.push(machine);
            } else if problem.contains(NOT_A_MEMBER)
                || (refused.contains(&machine) && self.relay_of(machine) == Some(0))
            {
                forgotten.push(machine);
            } else {
                assert_eq!(status["connected"], true, "m{machine} after {:?}: {problem}", self.struck);
                members.push(machine);
            }
        }
        for &machine in &forgotten {
            self.check_forgotten(machine, &members).await;
        }
        self.check_removals(&members).await;
        let (back, stay_out): (Vec<_>, _) =
            out.into_iter().partition(|_| members.is_empty() || self.rng.random());
        self.witnesses.stay_out.extend::<Vec<_>>(stay_out);
        for machine in forgotten.into_iter().chain(back) {
            self.rejoin(machine, members.first().copied()).await;
            members.push(machine);
        }
        if !self.witnesses.rejoined.is_empty() {
            self.cluster.come_to_rest().await;
        }
    }

    fn check_ending(&self, machine: usize, problem: &str) {
        let is_right = if problem.contains("changed by a device that had been removed") {
            self.cluster.has_seen_a_usurper(machine)
        } else {
            let device = self.cluster.machines[machine].engine.device();
            let never_came =
                !self.cluster.arrived.contains(&device) || self.witnesses.strangers.contains(&device);
            self.model.may_have_removed(device) || never_came
        };
        assert!(is_right, "m{machine} has dropped out after {:?}: {problem}", self.struck);
    }

    async fn check_forgotten(&mut self, machine: usize, members: &[usize]) {
        assert!(
            self.losses() > 0 || self.has_moved(),
            "m{machine} was forgotten by a relay that lost nothing"
        );
        let Some(&member) = members.first() else { return };
        let (device, roster) = (self.cluster.machines[machine].engine.device(), self.listed(member).await);
        let Witnesses { knew, sponsors, .. } = &self.witnesses;
        let witness =
            members.iter().find(|member| knew.get(member).is_some_and(|knew| knew.contains(&device)));
        let has_lost_its_sponsor = sponsors.get(&machine).is_some_and(|sponsor| !roster.contains(sponsor));
        assert!(
            witness.is_none() || has_lost_its_sponsor,
            "m{machine} was forgotten though m{witness:?} knew of it, after {:?}",
            self.struck
        );
    }

    /// With no inviter, it begins a new account from its data.
    async fn rejoin(&mut self, machine: usize, inviter: Option<usize>) {
        self.cluster.must(machine, "account.leave", json!({"offline": true})).await;
        self.collect();
        self.cluster.shunned.remove(&machine);
        self.witnesses.rejoined.insert(machine);
        if let Some(inviter) = inviter {
            self.cluster.join(machine, inviter).await.expect("a machine joins again");
            self.model.join(machine);
        } else {
            self.cluster.must(machine, "relay.use", json!({"link": self.cluster.relay_link(0)})).await;
            self.model.held(Holder::Relay(0)).clear();
            self.witnesses.is_new_account = true;
        }
    }
}

/// Of a push, for a person who was just at a machine.
const LONGEST_HOLD: Duration = Duration::from_secs(30);
const NOT_A_MEMBER: &str = "not a member";
