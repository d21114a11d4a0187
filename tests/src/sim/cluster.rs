//! Everything in one simulation, and what a person can do to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use belfry_node::{
    Name, Thresholds,
    actions::{Caller, Fault},
    engine::{Call, Input, Output},
    link,
};
use belfry_relay::session::Topics;
use belfry_sync_proto::{DeviceFrame, DeviceId, Digest, Introduction, Link, RelayFrame, Role, Roster};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json, value::to_raw_value};

use super::{
    Device, Machine, Phone, log,
    machine::Power,
    network::{Owner, Wire},
    observed::Observed,
    relay::Relay,
};

pub struct Cluster {
    pub machines: Vec<Machine>,
    pub phones: Vec<Phone>,
    /// A hash of every frame so far.
    pub trace: Digest,
    pub(super) relays: Vec<Relay>,
    pub(super) wires: BTreeMap<u64, Wire>,
    pub(super) time: Duration,
    pub(super) rng: StdRng,
    pub(super) knock_answer: Option<RelayFrame>,
    /// For each machine, the devices whose removal it has reported, and so must never seal for.
    pub(super) shunned: BTreeMap<usize, BTreeSet<DeviceId>>,
    /// These machines will crash in their next step, after sending and before committing.
    pub(super) doomed: BTreeSet<usize>,
    /// Each roster that each machine has been sent.
    pub(super) rosters_sent: BTreeMap<usize, Vec<Roster>>,
    /// The devices that a relay has let in.
    pub(super) arrived: BTreeSet<DeviceId>,
    pub(super) observed: Observed,
    /// Counts the machines' frames, but for those that a refused one goes on sending.
    work_done: u64,
    pub(super) has_had_a_quota: bool,
    thresholds: Thresholds,
    replies: BTreeMap<u64, Reply>,
    numbers: u64,
}

pub(super) struct Reply {
    pub(super) outcome: Result<Value, Fault>,
    /// The relay that the machine was connected to.
    pub(super) relay: Option<usize>,
    /// Whether it had been told that the relay is passing its entries over.
    pub(super) was_full: bool,
}

impl Cluster {
    /// Machines in one account on the first of two relays, in sync.
    pub async fn new(seed: u64, machines: usize) -> Self {
        Self::with_thresholds(seed, machines, Thresholds::default()).await
    }

    pub async fn with_thresholds(seed: u64, machines: usize, thresholds: Thresholds) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let relays = vec![
            Relay::new(0, Duration::ZERO, &mut rng).await,
            Relay::new(1, Duration::ZERO, &mut rng).await,
        ];
        let mut cluster = Self {
            machines: Vec::new(),
            phones: Vec::new(),
            trace: Digest([0; 32]),
            relays,
            wires: BTreeMap::new(),
            time: Duration::ZERO,
            rng,
            knock_answer: None,
            shunned: BTreeMap::new(),
            doomed: BTreeSet::new(),
            rosters_sent: BTreeMap::new(),
            arrived: BTreeSet::new(),
            observed: Observed::default(),
            work_done: 0,
            has_had_a_quota: false,
            thresholds,
            replies: BTreeMap::new(),
            numbers: 0,
        };
        cluster.add_machine(None).await;
        cluster.must(0, "relay.use", json!({"link": cluster.relay_link(0)})).await;
        for _ in 1..machines {
            let joiner = cluster.add_machine(None).await;
            cluster.join(joiner, 0).await.expect("a machine joins");
        }
        cluster.settle().await;
        cluster
    }

    /// A machine that is in no account, or one with a copy of another's home folder.
    pub async fn add_machine(&mut self, image: Option<&[u8]>) -> usize {
        let number = self.machines.len();
        self.machines.push(Machine::new(number, image, self.thresholds, self.time, &mut self.rng).await);
        self.rosters_sent.insert(number, Vec::new());
        number
    }

    /// A copy of a machine that is running and connected, memory and all, as a snapshot of a virtual machine is. It
    /// has written to a row called `before`. The copy's connection is dead, which it finds when it is let back.
    pub async fn add_twin(&mut self, machine: usize) -> usize {
        self.let_go(Device::Machine(machine));
        self.machines[machine].cast_shadow(self.time, &mut self.rng).await;
        self.drain().await;
        self.must(machine, "work.start", json!({"id": "before", "title": "Before"})).await;
        self.drain().await;
        let mut twin = self.machines[machine].twin();
        twin.cut_off = true;
        self.machines.push(twin);
        self.machines.len() - 1
    }

    pub fn relay_link(&self, relay: usize) -> String {
        self.relays[relay].link()
    }

    /// Runs an action and, if its reply is held, moves the world on until it comes.
    pub async fn call(&mut self, machine: usize, method: &str, params: Value) -> Result<Value, String> {
        let call = self.begin(machine, method, params).await;
        self.wait(|cluster| cluster.reply(call)).await.unwrap_or_else(|| Err("no reply".into()))
    }

    pub async fn must(&mut self, machine: usize, method: &str, params: Value) -> Value {
        let reply = self.call(machine, method, params).await;
        reply.unwrap_or_else(|error| panic!("{method} failed on m{machine}: {error}"))
    }

    /// Starts an action, and returns the number of its [`Self::reply`].
    pub async fn begin(&mut self, machine: usize, method: &str, params: Value) -> u64 {
        self.begin_all(machine, vec![(method, params)]).await[0]
    }

    /// Starts several actions in one step.
    pub async fn begin_all(&mut self, machine: usize, calls: Vec<(&str, Value)>) -> Vec<u64> {
        let (mut numbers, mut inputs) = (Vec::new(), Vec::new());
        for (method, params) in calls {
            let (id, params) = (self.fresh_number(), to_raw_value(&params).expect("JSON"));
            numbers.push(id);
            inputs.push(Input::Call(Call { id, caller: Caller::Person, method: method.to_owned(), params }));
        }
        self.step_machine(machine, inputs).await;
        numbers
    }

    pub fn reply(&mut self, call: u64) -> Option<Result<Value, String>> {
        Some(self.take_reply(call)?.outcome.map_err(|fault| fault.message))
    }

    pub async fn join(&mut self, joiner: usize, member: usize) -> Result<(), String> {
        let introduction = serde_json::from_value(self.call(joiner, "account.candidate", json!({})).await?);
        let admission = self.knock(member, introduction.expect("an introduction")).await?;
        self.call(joiner, "account.join", json!(admission)).await.map(drop)
    }

    pub async fn pair_phone(&mut self, member: usize) -> Result<usize, String> {
        let identity = belfry_sync_proto::Key::random(&mut self.rng).into();
        let introduction = Phone::introduction(&identity);
        let admission = self.knock(member, introduction).await?;
        self.phones.push(Phone::new(identity, admission.roster, admission.placement));
        Ok(self.phones.len() - 1)
    }

    /// Has a phone say where to push to it.
    pub async fn register_phone(&mut self, phone: usize) {
        let number = self.command(phone, "push.register", self.phones[phone].registration());
        self.settle().await;
        assert_eq!(self.phones[phone].results[&number].get("result"), Some(&Value::Null));
    }

    /// Sends a frame of the script's own on a device's connection, if it has one.
    pub fn send_from(&mut self, device: Device, frame: DeviceFrame) {
        if let Some(wire) = self.wire_of(device) {
            self.send(wire, frame);
        }
    }

    /// Has a phone send a command, and returns its number.
    pub fn command(&mut self, phone: usize, method: &str, params: Value) -> usize {
        let (number, frame) = self.phones[phone].command(method, params, &mut self.rng);
        frame.into_iter().for_each(|frame| self.send_from(Device::Phone(phone), frame));
        number
    }

    /// Moves the world on for longer than any lease, pause or debounce.
    pub async fn settle(&mut self) {
        for pause in [1, 1, 16, 1, 1] {
            self.drain().await;
            self.time += Duration::from_secs(pause);
        }
        self.drain().await;
    }

    /// Settles again and again until no member has sent anything, since each pause before a new connection takes a round.
    pub async fn come_to_rest(&mut self) {
        for _ in 0..ROUNDS {
            let work_done = self.work_done;
            self.settle().await;
            if self.work_done == work_done {
                return;
            }
        }
        panic!("the cluster never comes to rest");
    }

    /// Makes every move that is possible without waiting.
    pub async fn drain(&mut self) {
        for _ in 0..MOVES {
            if !self.stir().await {
                return;
            }
        }
        panic!("the cluster never goes quiet");
    }

    /// Kills a machine, and starts it from `image` or else from what it had committed.
    pub async fn restart(&mut self, machine: usize, image: Option<&[u8]>) {
        let image = match image {
            Some(image) => image.to_vec(),
            None => self.machines[machine].image().await,
        };
        self.let_go(Device::Machine(machine));
        self.machines[machine].reboot(&image, self.time, &mut self.rng).await;
    }

    pub async fn relay_image(&self, relay: usize) -> Vec<u8> {
        self.relays[relay].image().await
    }

    /// Kills a relay, and starts it from `image`, or empty.
    pub async fn restart_relay(&mut self, relay: usize, image: Option<&[u8]>) {
        self.wires.values_mut().filter(|wire| wire.relay == relay).for_each(|wire| wire.session = None);
        self.relays[relay].reboot(image, self.time, &mut self.rng).await;
    }

    /// Kills a relay, and starts it with the database of `image`, or an empty one. The rest of its folder stays.
    pub async fn restore_relay_database(&mut self, relay: usize, image: Option<&[u8]>) {
        let store =
            self.relays[relay].shared.store.with_database_of(image).await.expect("a database in memory");
        self.restart_relay(relay, Some(&store.snapshot().await.expect("a database in memory"))).await;
    }

    /// Has a relay crash in its next append, once the other machines have the entry and before it is committed.
    pub fn doom_relay(&mut self, relay: usize) {
        self.relays[relay].is_doomed = true;
    }

    pub async fn set_quota(&mut self, relay: usize, bytes: Option<u64>) {
        let store = &self.relays[relay].shared.store;
        for account in store.accounts().await.expect("a database in memory") {
            store.set_quota(account.id, bytes).await.expect("a database in memory");
        }
        self.has_had_a_quota = true;
        self.tell_sessions(relay, Topics::ACCOUNT);
    }

    /// Cuts a machine off from the network, or lets it back.
    pub async fn cut_off(&mut self, machine: usize, is_cut_off: bool) {
        self.machines[machine].cut_off = is_cut_off;
        match self.wire_of(Device::Machine(machine)) {
            Some(wire) if is_cut_off => self.cut(wire).await,
            Some(_) => {}
            None => self.disconnected(Device::Machine(machine)).await,
        }
    }

    /// Stops a machine's node. [`Self::end_command`] then follows each command.
    pub async fn stop(&mut self, machine: usize) {
        self.let_go(Device::Machine(machine));
        self.machines[machine].power = Power::Stopped;
        self.end_command(machine).await;
    }

    /// On a machine whose node is stopped, ends the process that has run a command.
    pub async fn end_command(&mut self, machine: usize) {
        if self.machines[machine].power != Power::Stopped {
            return;
        } else if self.machines[machine].is_disk_full {
            return self.restart(machine, None).await;
        }
        let reopened = self.machines.remove(machine).reopened(self.time, &mut self.rng).await;
        self.machines.insert(machine, reopened);
    }

    /// Closes a machine's lid. Its node is not told.
    pub fn sleep(&mut self, machine: usize) {
        self.let_go(Device::Machine(machine));
        self.machines[machine].power = Power::Asleep { since: self.time };
    }

    /// Wakes a machine, and starts its node if that is stopped.
    pub async fn start(&mut self, machine: usize) {
        if self.machines[machine].power != Power::Running {
            self.machines[machine].wake(self.time);
            self.disconnected(Device::Machine(machine)).await;
        }
    }

    pub(super) fn take_reply(&mut self, call: u64) -> Option<Reply> {
        self.replies.remove(&call)
    }

    /// Whether a relay has accepted the machine's present connection.
    pub(super) fn is_connected(&self, machine: usize) -> bool {
        self.wire_of(Device::Machine(machine)).is_some_and(|wire| self.wires[&wire].roster.is_some())
    }

    pub(super) async fn step_machine(&mut self, index: usize, inputs: Vec<Input>) {
        let crashes_to =
            if self.doomed.remove(&index) { Some(self.machines[index].image().await) } else { None };
        let device = Device::Machine(index);
        inputs.iter().for_each(|input| log::tell(self.time, format_args!("m{index} < {input:?}")));
        let wire = self.wire_of(device).map(|wire| &self.wires[&wire]);
        let (relay, was_full) = (wire.map(|wire| wire.relay), wire.is_some_and(|wire| wire.is_full));
        for output in self.machines[index].step(inputs, self.time, &mut self.rng).await {
            log::tell(self.time, format_args!("m{index} > {output:?}"));
            match output {
                Output::Send(frame) => {
                    self.check_secrecy(index, &frame);
                    self.work_done +=
                        u64::from(!matches!(frame, DeviceFrame::Hello(_) | DeviceFrame::Ping(_)));
                    self.send_from(device, frame);
                }
                Output::Reply(call, reply) if crashes_to.is_none() => {
                    let reply = reply.map(|json| serde_json::from_str(json.get()).expect("JSON"));
                    self.replies.insert(call, Reply { outcome: reply.map_err(Fault::from), relay, was_full });
                }
                Output::HangUp => {
                    self.let_go(device);
                    self.machines[index].disconnections += 1;
                    self.machines[index].redial_at = self.time + self.pause();
                }
                Output::Hurry => self.machines[index].redial_at = self.time,
                Output::News(news) => {
                    let clock = self.machines[index].clock(self.time);
                    for changed in &news.documents {
                        self.observed.note(changed, clock);
                        let cells = changed
                            .after
                            .cells()
                            .map(|(key, cell)| format!("{key}@{}", cell.stamp.micros % 1_000_000_000));
                        let (Name { kind, id }, by) =
                            (&changed.name, if changed.local { "wrote" } else { "merged" });
                        log::tell(
                            self.time,
                            format_args!("m{index} {by} {kind}/{id}: {:?}", Vec::from_iter(cells)),
                        );
                    }
                }
                Output::Reply(..) | Output::Resting => {}
            }
        }
        if let Some(image) = crashes_to {
            self.restart(index, Some(&image)).await;
        }
    }

    pub(super) fn fresh_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    /// Before dialling again. It outlasts a round of moves, so that a refused device does not keep the cluster busy.
    pub(super) fn pause(&mut self) -> Duration {
        Duration::from_millis(self.rng.random_range(200..900))
    }

    async fn knock(
        &mut self,
        member: usize,
        introduction: Introduction,
    ) -> Result<belfry_node::actions::account::Join, String> {
        let kind = if introduction.member.role == Role::Machine { "machine" } else { "phone" };
        let invitation = self.call(member, "pairing.invite", json!({"kind": kind})).await?;
        let Ok(Link::Pair { relay, code }) = invitation["link"].as_str().unwrap_or_default().parse() else {
            panic!("{invitation} has no pairing link");
        };
        let wire = self.open(&relay, Owner::Knocker);
        let knock = code.knock(&introduction, &mut self.rng);
        self.send(wire, knock);
        self.knock_answer = None;
        let answer = self.wait(|cluster| cluster.knock_answer.take()).await;
        self.wires.entry(wire).and_modify(|wire| wire.owner = None);
        link::admission(&relay, &code, answer.ok_or("no answer")?).map_err(|error| error.to_string())
    }

    /// Gives up after a simulated minute.
    async fn wait<T>(&mut self, mut outcome: impl FnMut(&mut Self) -> Option<T>) -> Option<T> {
        let deadline = self.time + Duration::from_secs(60);
        while self.time < deadline {
            if let Some(outcome) = outcome(self) {
                return Some(outcome);
            }
            if !self.stir().await {
                self.time += Duration::from_secs(1);
            }
        }
        None
    }
}

/// Far more than the busiest honest cluster needs to go quiet.
const MOVES: usize = 50_000;
const ROUNDS: usize = 20;
