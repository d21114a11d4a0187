//! Everything that goes wrong.

use std::{collections::BTreeSet, time::Duration};

use belfry_relay::session::{Event, Input, Topics};
use belfry_sync_proto::DeviceId;
use jiff::SignedDuration;
use rand::{
    RngExt,
    seq::{IndexedRandom, IteratorRandom},
};
use serde_json::json;

use super::{
    calls::Proof,
    log,
    machine::Power,
    model::{Held, Holder, Write},
    scenario::Run,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Partition,
    CutLink,
    LoseFrames,
    RepeatFrame,
    /// Sessions lose the events that spare them a look in the database, as between relays on PostgreSQL.
    LoseEvents,
    Crash,
    CrashBeforeCommit,
    CrashRelay,
    CrashRelayBeforeCommit,
    /// Commits fail, until it strikes the same machine or relay again.
    FillDisk,
    FillRelayDisk,
    FillQuota,
    /// Commands run by themselves, until it strikes the same machine again.
    Stop,
    /// A machine sleeps while the others work for hours, or the sleepers wake.
    Sleep,
    WrongClock,
    RestoreMachine,
    /// These two take its whole folder back, or only its database.
    RestoreRelay,
    EmptyRelay,
    Clone,
    Join,
    Remove,
    RemoveEachOther,
    Move,
}

impl Fault {
    pub(super) const ALL: &[Self] = &[
        Self::Partition,
        Self::CutLink,
        Self::LoseFrames,
        Self::RepeatFrame,
        Self::LoseEvents,
        Self::Crash,
        Self::CrashBeforeCommit,
        Self::CrashRelay,
        Self::CrashRelayBeforeCommit,
        Self::FillDisk,
        Self::FillRelayDisk,
        Self::FillQuota,
        Self::Stop,
        Self::Sleep,
        Self::WrongClock,
        Self::RestoreMachine,
        Self::RestoreRelay,
        Self::EmptyRelay,
        Self::Clone,
        Self::Join,
        Self::Remove,
        Self::RemoveEachOther,
        Self::Move,
    ];
}

pub(super) struct Backup {
    of: Holder,
    image: Vec<u8>,
    held: Held,
    shunned: BTreeSet<DeviceId>,
}

impl Run {
    pub(super) async fn strike(&mut self, fault: Fault) {
        self.collect();
        self.struck.insert(fault);
        self.strikes += 1;
        let (machine, other) = (self.any_machine(), self.any_machine());
        log::tell(self.cluster.time, format_args!("{fault:?} strikes m{machine}"));
        let relay = self.relay_of(machine).unwrap_or(0);
        let has_room = self.cluster.machines.len() < MOST_MACHINES;
        let is_running = self.cluster.machines[machine].power == Power::Running;
        match fault {
            Fault::Partition => self.cluster.cut_off(machine, !self.cluster.machines[machine].cut_off).await,
            Fault::CutLink | Fault::LoseFrames | Fault::RepeatFrame | Fault::LoseEvents => {
                self.harm_a_wire(fault).await
            }
            Fault::Crash => self.cluster.restart(machine, None).await,
            Fault::CrashBeforeCommit => _ = self.cluster.doomed.insert(machine),
            Fault::CrashRelay => {
                let image = self.cluster.relay_image(relay).await;
                self.cluster.restart_relay(relay, Some(&image)).await;
            }
            Fault::CrashRelayBeforeCommit => self.cluster.doom_relay(relay),
            Fault::FillDisk => {
                let machine = &mut self.cluster.machines[machine];
                machine.fill_disk(!machine.is_disk_full).await;
            }
            Fault::FillRelayDisk => {
                let relay = &mut self.cluster.relays[relay];
                relay.fill_disk(!relay.is_disk_full).await;
            }
            Fault::FillQuota if self.cluster.relays[relay].is_disk_full => {}
            Fault::FillQuota => {
                let quota = self.rng.random_bool(0.7).then(|| self.rng.random_range(1000..12_000));
                self.cluster.set_quota(relay, quota).await;
            }
            Fault::Stop if is_running => self.cluster.stop(machine).await,
            Fault::Stop => self.cluster.start(machine).await,
            Fault::Sleep => self.sleep_or_wake(machine).await,
            // The rest need the node, which a command runs for its own length.
            Fault::Join | Fault::Remove | Fault::RemoveEachOther | Fault::Move if !is_running => {}
            Fault::WrongClock => {
                let hours = *[-24 * 365, -1, 0, 1, 24 * 365].choose(&mut self.rng).expect("a choice");
                self.cluster.machines[machine].skew = SignedDuration::from_hours(hours);
            }
            Fault::RestoreMachine => self.back_up_or_restore(Holder::Machine(machine)).await,
            Fault::RestoreRelay => self.back_up_or_restore(Holder::Relay(relay)).await,
            Fault::EmptyRelay => self.restore_relay(relay, None, Held::new()).await,
            Fault::Clone if has_room => {
                let image = self.cluster.machines[machine].image().await;
                let clone = self.cluster.add_machine(Some(&image)).await;
                self.cluster.rosters_sent.insert(clone, self.cluster.rosters_sent[&machine].clone());
                self.witnesses.sponsor(clone, self.cluster.machines[clone].engine.device());
                *self.model.held(Holder::Machine(clone)) = self.model.held(Holder::Machine(machine)).clone();
            }
            Fault::Join if has_room => {
                let joiner = self.cluster.add_machine(None).await;
                if self.cluster.join(joiner, machine).await.is_err() {
                    assert!(self.strikes > 1, "a join failed with no other fault");
                    self.cluster.doomed.remove(&joiner);
                    self.cluster.machines.pop();
                } else {
                    self.witnesses.sponsor(joiner, self.cluster.machines[machine].engine.device());
                }
            }
            Fault::Clone | Fault::Join => {}
            Fault::Remove => {
                let phone = self.cluster.phones.first().filter(|_| self.rng.random_bool(0.3));
                let device =
                    phone.map_or_else(|| self.cluster.machines[other].engine.device(), |phone| phone.id());
                self.remove(machine, device).await;
            }
            Fault::RemoveEachOther => {
                self.remove(machine, self.cluster.machines[other].engine.device()).await;
                self.remove(other, self.cluster.machines[machine].engine.device()).await;
            }
            Fault::Move => {
                self.note_witnesses().await;
                let mover = self.cluster.machines[machine].engine.device();
                self.witnesses.strangers.extend((!self.cluster.arrived.contains(&mover)).then_some(mover));
                let link = json!({"link": self.cluster.relay_link(1)});
                self.wait(machine, "relay.use", link, Proof::Moved).await;
            }
        }
    }

    /// Whether any machine has been told to move.
    pub(super) fn has_moved(&self) -> bool {
        self.struck.contains(&Fault::Move)
    }

    /// Whether the old relay may never tell of a move: it lost the notice, or the mover could not leave one.
    pub(super) fn may_have_lost_the_notice(&self) -> bool {
        use Fault::{EmptyRelay, Remove, RemoveEachOther, RestoreMachine, RestoreRelay};
        let may_be_lost =
            self.any_struck(&[EmptyRelay, RestoreRelay, RestoreMachine, Remove, RemoveEachOther]);
        self.has_moved() && (may_be_lost || !self.witnesses.strangers.is_empty())
    }

    fn any_struck(&self, faults: &[Fault]) -> bool {
        faults.iter().any(|fault| self.struck.contains(fault))
    }

    async fn sleep_or_wake(&mut self, machine: usize) {
        let machines = &self.cluster.machines;
        let sleeper =
            (0..machines.len()).find(|&index| matches!(machines[index].power, Power::Asleep { .. }));
        if let Some(sleeper) = sleeper {
            return self.cluster.start(sleeper).await;
        }
        self.cluster.sleep(machine);
        for _ in 0..self.rng.random_range(2..12) {
            self.work().await;
            // Not until it is quiet: a machine whose disk is full goes on connecting.
            for _ in 0..2000 {
                if !self.cluster.stir().await {
                    break;
                }
            }
            self.cluster.time += Duration::from_mins(self.rng.random_range(0..300));
            self.collect();
        }
    }

    async fn harm_a_wire(&mut self, fault: Fault) {
        let Some(&id) = self.cluster.wires.keys().choose(&mut self.rng) else { return };
        let (wire, is_upward) = (self.cluster.wire(id), self.rng.random());
        match fault {
            Fault::LoseFrames if is_upward => wire.losing.0 = true,
            Fault::LoseFrames => wire.losing.1 = true,
            Fault::RepeatFrame if is_upward => wire.up.extend(wire.up.back().cloned()),
            Fault::RepeatFrame => wire.down.extend(wire.down.back().cloned()),
            Fault::LoseEvents => {
                wire.inner.retain(|input| !matches!(input, Input::Event(_)));
                wire.inner.push_back(Input::Event(Event::Changed(Topics::all())));
            }
            _ => self.cluster.cut(id).await,
        }
    }

    async fn back_up_or_restore(&mut self, of: Holder) {
        let backup = self.backups.iter().filter(|backup| backup.of == of).choose(&mut self.rng);
        let backup = backup.filter(|_| self.rng.random_bool(0.6));
        match (of, backup.map(|backup| (backup.image.clone(), backup.held.clone(), backup.shunned.clone()))) {
            (Holder::Machine(machine), Some((image, held, shunned))) => {
                self.cluster.restart(machine, Some(&image)).await;
                self.cluster.shunned.insert(machine, shunned);
                self.witnesses.forget(machine);
                *self.model.held(of) = held;
            }
            (Holder::Relay(relay), Some((image, held, _))) => {
                self.restore_relay(relay, Some(&image), held).await
            }
            (Holder::Machine(machine), None) => {
                let image = self.cluster.machines[machine].image().await;
                let shunned = self.cluster.shunned.entry(machine).or_default().clone();
                self.backups.push(Backup { of, image, held: self.model.held(of).clone(), shunned });
            }
            (Holder::Relay(relay), None) => {
                let image = self.cluster.relay_image(relay).await;
                self.backups.push(Backup {
                    of,
                    image,
                    held: self.model.held(of).clone(),
                    shunned: BTreeSet::new(),
                });
            }
        }
    }

    async fn restore_relay(&mut self, relay: usize, image: Option<&[u8]>, held: Held) {
        self.note_witnesses().await;
        if self.rng.random() {
            self.cluster.restart_relay(relay, image).await;
        } else {
            self.cluster.restore_relay_database(relay, image).await;
        }
        self.cluster.relays[relay].losses += 1;
        *self.model.held(Holder::Relay(relay)) = held;
    }

    async fn remove(&mut self, machine: usize, device: DeviceId) {
        let remover = &self.cluster.machines[machine];
        let is_able = remover.power == Power::Running && remover.engine.device() != device;
        if is_able && self.listed(machine).await.contains(&device) {
            let write = self.model.attempt(Write::Remove(device));
            self.wait(machine, "devices.remove", json!({"id": device}), Proof::Removed(write)).await;
        }
    }
}

const MOST_MACHINES: usize = 8;
