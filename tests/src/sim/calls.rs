//! Making calls and judging their replies. A call may fail only for a cause that the simulator has brought about.

use std::time::Duration;

use belfry_node::actions::Fault;
use serde_json::{Value, json};

use super::{
    cluster::Reply,
    disk,
    model::{Held, Holder, Write},
    scenario::Run,
};

/// A call whose reply is held.
pub(super) struct Wait {
    call: u64,
    machine: usize,
    proves: Proof,
    began: Duration,
    restarts: u32,
    disconnections: u32,
    was_connected: bool,
}

/// What a successful reply shows.
#[derive(Debug)]
pub(super) enum Proof {
    /// The machine and its relay each have what the other had, if the relay has lost nothing meanwhile. A move
    /// may come between, so this has what each relay had, and its losses so far.
    Synced {
        machine_had: Held,
        relays: Vec<(Held, u32)>,
    },
    Removed(usize),
    Moved,
}

/// A phone's command that has no result yet.
pub(super) struct Sent {
    pub(super) number: usize,
    pub(super) write: Option<usize>,
}

impl Run {
    /// `null` if there is no such thing. A read never crashes, so that a write knows what it replaces.
    pub(super) async fn read(&mut self, machine: usize, method: &str, params: Value) -> Value {
        let was_doomed = self.cluster.doomed.remove(&machine);
        let call = self.cluster.begin(machine, method, params).await;
        self.cluster.doomed.extend(was_doomed.then_some(machine));
        match self.cluster.take_reply(call).expect("a read is answered at once").outcome {
            Ok(value) => value,
            Err(Fault { code: Fault::NOT_FOUND, .. }) => Value::Null,
            Err(fault) => panic!("{method} failed on m{machine}: {fault}"),
        }
    }

    /// Makes the calls in one step, and says whether they were acknowledged.
    pub(super) async fn write(&mut self, machine: usize, writes: Vec<(usize, &str, Value)>) -> bool {
        let crashes = self.cluster.doomed.contains(&machine);
        let calls = writes.iter().map(|(_, method, params)| (*method, params.clone())).collect();
        let mut is_acknowledged = true;
        for (call, (write, method, _)) in self.cluster.begin_all(machine, calls).await.into_iter().zip(writes)
        {
            match self.cluster.take_reply(call).map(|reply| reply.outcome) {
                Some(Ok(_)) => _ = self.model.held(Holder::Machine(machine)).insert(write),
                Some(Err(fault)) if is_failed_commit(&fault) => is_acknowledged = false,
                None if crashes => is_acknowledged = false,
                failure => panic!("{method} failed on m{machine}: {failure:?}"),
            }
        }
        self.cluster.end_command(machine).await;
        is_acknowledged
    }

    /// Makes a call that needs the relay. [`Self::collect`] judges its reply.
    pub(super) async fn wait(&mut self, machine: usize, method: &str, params: Value, proves: Proof) {
        let was_connected = self.cluster.is_connected(machine);
        let caller = &self.cluster.machines[machine];
        let (restarts, disconnections, began) = (caller.restarts, caller.disconnections, self.cluster.time);
        let call = self.cluster.begin(machine, method, params).await;
        self.waits.push(Wait { call, machine, proves, began, restarts, disconnections, was_connected });
    }

    /// With no time limit to speak of, so it must succeed in the end.
    pub(super) async fn sync(&mut self, machine: usize) {
        let losses: Vec<_> = self.cluster.relays.iter().map(|relay| relay.losses).collect();
        let relays = losses.into_iter().enumerate();
        let relays =
            relays.map(|(relay, losses)| (self.model.held(Holder::Relay(relay)).clone(), losses)).collect();
        let proves = Proof::Synced { machine_had: self.model.held(Holder::Machine(machine)).clone(), relays };
        self.wait(machine, "sync.wait", json!({"timeoutMs": u32::MAX}), proves).await;
    }

    /// Takes the replies and results that have come.
    pub(super) fn collect(&mut self) {
        for wait in std::mem::take(&mut self.waits) {
            match self.cluster.take_reply(wait.call) {
                Some(Reply { outcome: Ok(_), relay, was_full }) => {
                    let is_sync = matches!(wait.proves, Proof::Synced { .. });
                    assert!(!(is_sync && was_full), "m{} is in sync with a full account", wait.machine);
                    self.learn(wait, relay);
                }
                Some(Reply { outcome: Err(fault), .. }) => {
                    let (machine, struck) = (wait.machine, &self.struck);
                    assert!(
                        self.explains(&wait, &fault),
                        "m{machine} failed with \"{fault}\" after {struck:?}"
                    );
                }
                None if self.cluster.machines[wait.machine].restarts == wait.restarts => {
                    self.waits.push(wait)
                }
                None => {}
            }
        }
        for sent in std::mem::take(&mut self.commands) {
            match self.cluster.phones[0].results.get(&sent.number).cloned() {
                Some(result) => self.judge_result(&sent, &result),
                None => self.commands.push(sent),
            }
        }
    }

    pub(super) fn losses(&self) -> u32 {
        self.cluster.relays.iter().map(|relay| relay.losses).sum()
    }

    fn learn(&mut self, Wait { machine, proves, .. }: Wait, relay: Option<usize>) {
        match proves {
            Proof::Synced { machine_had, relays } => {
                let relay = relay.expect("a machine that is in sync is connected");
                let (relay_had, losses) = &relays[relay];
                if self.cluster.relays[relay].losses == *losses {
                    self.model.held(Holder::Relay(relay)).extend(machine_had);
                    self.model.held(Holder::Machine(machine)).extend(relay_had);
                }
            }
            Proof::Removed(write) => {
                if let Write::Remove(device) = self.model.writes[write] {
                    self.cluster.shunned.entry(machine).or_default().insert(device);
                }
            }
            Proof::Moved => {}
        }
    }

    fn explains(&self, wait: &Wait, fault: &Fault) -> bool {
        let machine = &self.cluster.machines[wait.machine];
        // Whether it was right to stop syncing, or to take another identity, is judged at the end.
        let is_out = machine.engine.destination().is_none() || fault.message.contains("has left the account");
        if is_out || is_failed_commit(fault) {
            return true;
        }
        let is_cut_off = !wait.was_connected || machine.disconnections > wait.disconnections;
        let is_late = self.cluster.time >= wait.began + RELAY_WAIT;
        match wait.proves {
            Proof::Synced { .. } => self.cluster.has_had_a_quota && fault.message.contains("has filled its"),
            Proof::Removed(_) => fault.code == Fault::UNREACHABLE && (is_cut_off || is_late),
            Proof::Moved if fault.code == Fault::CONFLICT => {
                self.strikes > 1 && fault.message.contains("another move")
            }
            Proof::Moved => fault.code == Fault::UNREACHABLE && (self.strikes > 1 || is_late),
        }
    }

    /// A phone's board may be behind, so its command may be too late. It may also have been sent again too late.
    fn judge_result(&mut self, sent: &Sent, result: &Value) {
        let code = result["error"]["code"].as_i64().map(|code| code as i32);
        let may_be_gone =
            sent.write.is_some() || self.losses() > 0 || self.has_moved() || self.cluster.has_had_a_quota;
        match code {
            None | Some(Fault::RESULT_WITHHELD) => {
                // The result came through the relay, with the entry that holds its effect.
                if self.losses() == 0 && !self.has_moved() {
                    self.model.held(Holder::Relay(0)).extend(sent.write);
                }
            }
            Some(Fault::CONFLICT) => {}
            Some(Fault::NOT_FOUND) if may_be_gone => {}
            Some(_) => panic!("command {} failed after {:?}: {result}", sent.number, self.struck),
        }
    }
}

/// The machine has checked that its disk was full at the time.
fn is_failed_commit(fault: &Fault) -> bool {
    fault.message.contains(disk::FAILURE)
}

/// How long an action waits for the relay.
const RELAY_WAIT: Duration = Duration::from_secs(15);
