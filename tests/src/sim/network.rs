//! Connections, and the moves that carry frames along them.

use std::{collections::VecDeque, sync::mpsc, time::Duration};

use belfry_node::engine::{self, Farewell, Transport};
use belfry_relay::session::{Input, Output, Session};
use belfry_sync_proto::{DeviceFrame, Refusal, RelayAddress, RelayFrame, Roster, digest, encode};
use rand::{RngExt, seq::IndexedRandom};

use super::{Cluster, log, relay::millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Device {
    Machine(usize),
    Phone(usize),
}

pub(super) struct Wire {
    pub(super) relay: usize,
    /// `None` once the device has let go, whether or not the relay has noticed.
    pub(super) owner: Option<Owner>,
    /// `None` once the relay has.
    pub(super) session: Option<Session>,
    pub(super) up: VecDeque<DeviceFrame>,
    pub(super) down: VecDeque<RelayFrame>,
    /// Events and drain notices for the session.
    pub(super) inner: VecDeque<Input>,
    /// Whether frames going up, and down, are being lost. A stream loses everything from some point on.
    pub(super) losing: (bool, bool),
    /// The last roster that reached the device.
    pub(super) roster: Option<Roster>,
    /// The device has been told that the account is full.
    pub(super) is_full: bool,
    pub(super) subscribed: bool,
    pub(super) alarm: Option<i64>,
}

pub(super) enum Owner {
    Device(Device),
    Farewell(usize, Box<Farewell>),
    /// A joiner, whose answer the script reads for itself.
    Knocker,
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Up(u64),
    Down(u64),
    Inner(u64),
    /// One end notices that the other has gone.
    Notice(u64),
    Dial(Device),
    Farewell(usize),
    Tick(usize),
    Alarm(u64),
    Push(usize),
}

impl Cluster {
    /// Makes one of the moves that are possible now, and says whether there was any.
    pub async fn stir(&mut self) -> bool {
        let Some(&chosen) = self.moves().choose(&mut self.rng) else { return false };
        self.time += Duration::from_micros(self.rng.random_range(1..2000));
        match chosen {
            Move::Up(id) => {
                let frame = self.wire(id).up.pop_front().expect("a frame");
                self.step_session(id, Input::Frame(frame)).await;
            }
            Move::Inner(id) => {
                let input = self.wire(id).inner.pop_front().expect("an input");
                self.step_session(id, input).await;
            }
            Move::Alarm(id) => {
                self.wire(id).alarm = None;
                self.step_session(id, Input::Timer).await;
            }
            Move::Push(relay) => self.push(relay).await,
            Move::Down(id) => self.deliver(id).await,
            Move::Notice(id) => self.notice(id).await,
            Move::Dial(device) => self.dial(device).await,
            Move::Farewell(machine) => {
                self.machines[machine].farewell_at = self.time + self.pause();
                let farewell = self.machines[machine].engine.farewell().expect("a farewell");
                self.open(&farewell.relay.clone(), Owner::Farewell(machine, farewell.into()));
            }
            Move::Tick(machine) => self.step_machine(machine, vec![engine::Input::Tick]).await,
        }
        true
    }

    /// Drops a device's connection without telling either end.
    pub(super) fn let_go(&mut self, device: Device) {
        for wire in self.wires.values_mut().filter(|wire| wire.belongs_to(device)) {
            wire.owner = None;
        }
    }

    /// Breaks a connection. What is in flight is lost, and each end finds out in its own time.
    pub(super) async fn cut(&mut self, id: u64) {
        let wire = self.wire(id);
        (wire.up, wire.down) = Default::default();
        match wire.owner.take() {
            Some(Owner::Device(device)) => self.disconnected(device).await,
            Some(Owner::Knocker) => self.knock_answer = Some(RelayFrame::Refused(Refusal::InviterAbsent)),
            _ => {}
        }
    }

    pub(super) fn wire_of(&self, device: Device) -> Option<u64> {
        self.wires.iter().find(|(_, wire)| wire.belongs_to(device)).map(|(&id, _)| id)
    }

    pub(super) fn wire(&mut self, id: u64) -> &mut Wire {
        self.wires.get_mut(&id).expect("a wire")
    }

    pub(super) fn open(&mut self, address: &RelayAddress, owner: Owner) -> u64 {
        let relay = self.relays.iter().position(|relay| relay.address == *address).expect("a known relay");
        let (session, outputs) = Session::open(&self.relays[relay].shared, millis(self.time), &mut self.rng);
        let id = self.fresh_number();
        let (up, down, inner) = Default::default();
        let (owner, session) = (Some(owner), Some(session));
        let wire = Wire {
            relay,
            owner,
            session,
            up,
            down,
            inner,
            losing: (false, false),
            roster: None,
            is_full: false,
            subscribed: false,
            alarm: None,
        };
        self.wires.insert(id, wire);
        self.carry_out(id, outputs);
        id
    }

    pub(super) fn send(&mut self, id: u64, frame: DeviceFrame) {
        self.trace = digest("trace", &[&self.trace.0, &encode(&frame)]);
        let wire = self.wire(id);
        if !wire.losing.0 {
            wire.up.push_back(frame);
        }
    }

    fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        for (&id, wire) in &self.wires {
            let (at_relay, at_device) = (wire.session.is_some(), wire.owner.is_some());
            let is_orphaned =
                !at_device && (wire.up.is_empty() || !at_relay) || !at_relay && wire.down.is_empty();
            let possible = [
                (at_relay && !wire.up.is_empty(), Move::Up(id)),
                (at_relay && !wire.inner.is_empty(), Move::Inner(id)),
                (at_relay && wire.alarm.is_some_and(|alarm| alarm <= millis(self.time)), Move::Alarm(id)),
                (at_device && !wire.down.is_empty(), Move::Down(id)),
                (is_orphaned, Move::Notice(id)),
            ];
            moves.extend(possible.into_iter().filter_map(|(is_possible, step)| is_possible.then_some(step)));
        }
        for (index, machine) in self.machines.iter().enumerate() {
            let (device, may_dial) = (Device::Machine(index), machine.may_dial(self.time));
            let is_saying =
                |wire: &Wire| matches!(wire.owner, Some(Owner::Farewell(owner, _)) if owner == index);
            if may_dial && machine.engine.destination().is_some() && self.wire_of(device).is_none() {
                moves.push(Move::Dial(device));
            }
            if may_dial
                && machine.farewell_at <= self.time
                && machine.engine.farewell().is_some()
                && !self.wires.values().any(is_saying)
            {
                moves.push(Move::Farewell(index));
            }
            if machine.has_tick_due(self.time) {
                moves.push(Move::Tick(index));
            }
        }
        let is_due = |&relay: &usize| self.relays[relay].push_due.is_some_and(|due| due <= millis(self.time));
        moves.extend((0..self.relays.len()).filter(is_due).map(Move::Push));
        let phones =
            (0..self.phones.len()).filter(|&index| self.phones[index].may_dial(self.time)).map(Device::Phone);
        moves.extend(phones.filter(|&device| self.wire_of(device).is_none()).map(Move::Dial));
        moves
    }

    async fn dial(&mut self, device: Device) {
        let relay = match device {
            Device::Machine(index) => {
                self.machines[index].engine.destination().expect("a destination").clone()
            }
            Device::Phone(index) => self.phones[index].placement.relay.clone(),
        };
        self.open(&relay, Owner::Device(device));
        if let Device::Machine(index) = device {
            let connection =
                engine::Connection { host: relay.hosts[0].clone(), relay, transport: Transport::Quic };
            self.step_machine(index, vec![engine::Input::Connected(connection)]).await;
        }
    }

    async fn deliver(&mut self, id: u64) {
        let count = self.rng.random_range(1..=4);
        let wire = self.wires.get_mut(&id).expect("a wire");
        let frames: Vec<_> = wire.down.drain(..count.min(wire.down.len())).collect();
        for frame in &frames {
            self.trace = digest("trace", &[&self.trace.0, &encode(frame)]);
            wire.is_full |= matches!(frame, RelayFrame::Full { .. });
            if let RelayFrame::Presence(devices) = frame {
                self.arrived.extend(devices.iter().map(|presence| presence.device));
            } else if let RelayFrame::Roster(records) = frame {
                // Signatures that have been checked once are not checked again.
                let known = wire.roster.as_ref().or(self.rosters_sent.values().find_map(|sent| sent.last()));
                let roster =
                    known.map_or_else(|| records.clone().try_into(), |known| known.successor(records));
                let roster = wire.roster.insert(roster.expect("the relay sends a valid roster"));
                if let Some(Owner::Device(Device::Machine(index))) = wire.owner {
                    self.rosters_sent.entry(index).or_default().push(roster.clone());
                }
            }
        }
        let mut replies = Vec::new();
        match &wire.owner {
            &Some(Owner::Device(Device::Machine(index))) => {
                self.step_machine(index, frames.into_iter().map(engine::Input::Frame).collect()).await;
            }
            &Some(Owner::Device(Device::Phone(index))) => {
                replies.extend(
                    frames.into_iter().flat_map(|frame| self.phones[index].receive(frame, &mut self.rng)),
                );
            }
            Some(Owner::Farewell(index, farewell)) => {
                let (index, mut is_said) = (*index, false);
                for frame in frames {
                    match frame {
                        RelayFrame::Challenge(challenge) => {
                            replies = farewell.frames(&challenge, &farewell.relay.hosts[0])
                        }
                        RelayFrame::Refused(refusal) => is_said = Farewell::is_ended_by(&refusal),
                        _ => {}
                    }
                }
                if is_said {
                    self.step_machine(index, vec![engine::Input::FarewellSaid]).await;
                }
            }
            _ => {
                let answer = frames.into_iter().find(|frame| !matches!(frame, RelayFrame::Challenge(_)));
                wire.owner.take_if(|_| answer.is_some());
                self.knock_answer = answer;
            }
        }
        replies.into_iter().for_each(|frame| self.send(id, frame));
    }

    async fn notice(&mut self, id: u64) {
        if self.wire(id).session.is_some() {
            self.step_session(id, Input::Closed).await;
        }
        self.cut(id).await;
        self.wires.remove(&id);
    }

    pub(super) async fn disconnected(&mut self, device: Device) {
        match device {
            Device::Machine(index) => {
                self.machines[index].redial_at = self.time + self.pause();
                self.machines[index].disconnections += 1;
                self.step_machine(index, vec![engine::Input::Disconnected("the link was cut".into())]).await;
            }
            Device::Phone(index) => {
                let redial_at = self.time + self.pause();
                self.phones[index].disconnected(redial_at);
            }
        }
    }

    async fn step_session(&mut self, id: u64, input: Input) {
        let relay = self.wire(id).relay;
        let is_append = matches!(input, Input::Frame(DeviceFrame::Append(_)));
        if !is_append || !std::mem::take(&mut self.relays[relay].is_doomed) {
            let (forwarded, outputs) = self.run_session(id, input).await;
            self.carry_out(id, forwarded);
            return self.carry_out(id, outputs);
        }
        // The entry reaches the other machines, and the relay dies before it has committed.
        let image = self.relay_image(relay).await;
        for output in self.run_session(id, input).await.0 {
            let Output::Publish(_, event) = output else { continue };
            for other in self.subscribers(id) {
                let (_, outputs) = self.run_session(other, Input::Event(event.clone())).await;
                self.carry_out(other, outputs);
            }
        }
        self.restart_relay(relay, Some(&image)).await;
    }

    /// Returns what the step has forwarded on its way, and its outputs.
    async fn run_session(&mut self, id: u64, input: Input) -> (Vec<Output>, Vec<Output>) {
        let wire = self.wires.get_mut(&id).expect("a wire");
        let (session, relay) = (wire.session.as_mut().expect("a session"), &self.relays[wire.relay].shared);
        let (sender, forwarded) = mpsc::channel();
        let forward = |account, event| _ = sender.send(Output::Publish(account, event));
        let outputs = Box::pin(session.step(relay, input, millis(self.time), &mut self.rng, &forward)).await;
        assert_eq!(log::take_errors(), "", "the relay has logged an error");
        (forwarded.try_iter().collect(), outputs)
    }

    /// The other sessions that hear what this one publishes.
    fn subscribers(&self, id: u64) -> Vec<u64> {
        let hears =
            |wire: &Wire| wire.relay == self.wires[&id].relay && wire.subscribed && wire.session.is_some();
        self.wires
            .iter()
            .filter(|(other, wire)| **other != id && hears(wire))
            .map(|(&other, _)| other)
            .collect()
    }

    fn carry_out(&mut self, id: u64, outputs: Vec<Output>) {
        for output in outputs {
            let wire = self.wire(id);
            match output {
                Output::Send(frame) => wire.down.extend(Some(frame).filter(|_| !wire.losing.1)),
                Output::Drain => wire.inner.push_back(Input::Drained),
                Output::Subscribe(_) => wire.subscribed = true,
                Output::WakeAt(at) => wire.alarm = Some(at),
                Output::Close => wire.session = None,
                Output::Publish(_, event) => {
                    for other in self.subscribers(id) {
                        self.wire(other).inner.push_back(Input::Event(event.clone()));
                    }
                }
                Output::WakePushWorker => {
                    let relay = wire.relay;
                    self.relays[relay].push_due = Some(0);
                }
            }
        }
    }
}

impl Wire {
    fn belongs_to(&self, device: Device) -> bool {
        matches!(self.owner, Some(Owner::Device(owner)) if owner == device)
    }
}
