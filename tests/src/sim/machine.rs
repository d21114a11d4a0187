//! A simulated machine: the real engine on a database in memory.

use std::time::Duration;

use belfry_node::{
    Engine, Store, Thresholds,
    engine::{Birthplace, Input, Moment, Output},
};
use belfry_sync_proto::Key;
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, rngs::StdRng};

use super::{disk, log};

pub struct Machine {
    pub engine: Box<Engine>,
    /// How wrong its clock is.
    pub skew: SignedDuration,
    /// While set, no connection can be made.
    pub cut_off: bool,
    pub(super) power: Power,
    pub(super) is_disk_full: bool,
    /// When it may dial its relay again, and a former one.
    pub(super) redial_at: Duration,
    pub(super) farewell_at: Duration,
    /// Count the times that its node has ended, and that it has lost or failed to make a connection.
    pub(super) restarts: u32,
    pub(super) disconnections: u32,
    /// Its uptime stands still while it sleeps.
    slept: Duration,
    /// A second engine that takes every step with the first, and so has the same memory.
    shadow: Option<Box<Engine>>,
    facts: belfry_node::engine::Machine,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Power {
    Running,
    /// Each command opens the database for itself.
    Stopped,
    Asleep {
        since: Duration,
    },
}

impl Machine {
    /// A new machine, or one with a copy of another's home folder.
    pub(super) async fn new(
        number: usize,
        image: Option<&[u8]>,
        thresholds: Thresholds,
        time: Duration,
        rng: &mut StdRng,
    ) -> Self {
        let name = format!("m{number}");
        let facts = belfry_node::engine::Machine {
            birthplace: Birthplace { machine: Some(name.clone()), path: "home".into(), inode: 1 },
            default_name: name,
            platform: "simulated".into(),
            socket: String::new(),
            storage_key: Key::from_secret(b"simulated", "storage"),
            thresholds,
        };
        let moment = Moment { now: wall_clock(time), uptime: time, seed: rng.random() };
        Self {
            engine: boot(&facts, image, moment).await,
            skew: SignedDuration::ZERO,
            cut_off: false,
            power: Power::Running,
            is_disk_full: false,
            redial_at: time,
            farewell_at: time,
            restarts: 0,
            disconnections: 0,
            slept: Duration::ZERO,
            shadow: None,
            facts,
        }
    }

    pub async fn image(&mut self) -> Vec<u8> {
        self.engine.image().await.expect("a database in memory")
    }

    /// Restarts it with a shadow, which [`Self::twin`] can later set free.
    pub(super) async fn cast_shadow(&mut self, time: Duration, rng: &mut StdRng) {
        let (image, moment) = (self.image().await, self.moment(time, rng));
        self.engine = boot(&self.facts, Some(&image), moment).await;
        self.shadow = Some(boot(&self.facts, Some(&image), moment).await);
    }

    /// A copy of it as it now runs.
    pub(super) fn twin(&mut self) -> Self {
        let engine = self.shadow.take().expect("a shadow");
        Self { engine, shadow: None, facts: self.facts.clone(), ..*self }
    }

    pub(super) async fn reboot(&mut self, image: &[u8], time: Duration, rng: &mut StdRng) {
        self.engine = boot(&self.facts, Some(image), self.moment(time, rng)).await;
        self.restarts += 1;
        if std::mem::take(&mut self.is_disk_full) {
            self.fill_disk(true).await;
        }
    }

    /// Ends the process in good order, and begins another. The disk must have room.
    pub(super) async fn reopened(mut self, time: Duration, rng: &mut StdRng) -> Self {
        let moment = self.moment(time, rng);
        let store = Box::pin(self.engine.stop()).await.expect("a database in memory");
        self.engine = open(&self.facts, store, moment).await;
        self.restarts += 1;
        self
    }

    pub(super) async fn fill_disk(&mut self, is_full: bool) {
        if std::mem::replace(&mut self.is_disk_full, is_full) != is_full {
            self.engine
                .tamper(if is_full { disk::FAIL_NODE } else { disk::MEND })
                .await
                .expect("a database in memory");
        }
    }

    pub(super) fn wake(&mut self, time: Duration) {
        if let Power::Asleep { since } = std::mem::replace(&mut self.power, Power::Running) {
            self.slept += time - since;
        }
    }

    pub(super) fn may_dial(&self, time: Duration) -> bool {
        self.power == Power::Running && !self.cut_off && self.redial_at <= time
    }

    pub(super) fn has_tick_due(&self, time: Duration) -> bool {
        self.power == Power::Running && self.engine.wake_at().is_some_and(|at| at + self.slept <= time)
    }

    pub(super) fn clock(&self, time: Duration) -> Timestamp {
        wall_clock(time) + self.skew
    }

    pub(super) async fn step(&mut self, inputs: Vec<Input>, time: Duration, rng: &mut StdRng) -> Vec<Output> {
        let (mut outputs, moment) = (Vec::new(), self.moment(time, rng));
        if let Some(shadow) = &mut self.shadow {
            Box::pin(shadow.step(inputs.clone(), moment, &mut |_| {})).await;
        }
        // Boxed, or each caller's future would hold it, and a debug build would run out of stack.
        Box::pin(self.engine.step(inputs, moment, &mut |output| outputs.push(output))).await;
        for error in log::take_errors().lines() {
            assert!(
                self.is_disk_full && error.contains(disk::FAILURE),
                "{}: {error}",
                self.facts.default_name
            );
        }
        outputs
    }

    fn moment(&self, time: Duration, rng: &mut StdRng) -> Moment {
        let awake_until = if let Power::Asleep { since } = self.power { since } else { time };
        Moment { now: self.clock(time), uptime: awake_until - self.slept, seed: rng.random() }
    }
}

/// The true time.
pub(super) fn wall_clock(time: Duration) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + time
}

async fn boot(facts: &belfry_node::engine::Machine, image: Option<&[u8]>, moment: Moment) -> Box<Engine> {
    let store = Store::in_memory(image).await.expect("a database in memory");
    open(facts, store, moment).await
}

async fn open(facts: &belfry_node::engine::Machine, store: Store, moment: Moment) -> Box<Engine> {
    Box::pin(Engine::open(store, facts.clone(), moment)).await.expect("an engine").into()
}
