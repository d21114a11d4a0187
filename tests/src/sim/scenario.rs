//! One random run: people work while faults strike, and then everything heals.

use std::{collections::BTreeSet, time::Duration};

use belfry_node::Thresholds;
use belfry_sync_proto::Digest;
use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{
    Cluster,
    calls::{Sent, Wait},
    faults::{Backup, Fault},
    healing::Witnesses,
    machine::Power,
    model::Model,
};

/// Runs one seed, and returns its trace. Panics if a promise was broken.
pub async fn run(seed: u64) -> Digest {
    let mut rng = StdRng::seed_from_u64(!seed);
    // Most runs are small, since many small ones find more than a few large ones in the same time.
    let is_large = rng.random_bool(0.03);
    let machines = if is_large { rng.random_range(4..=8) } else { 2 + usize::from(rng.random_bool(0.4)) };
    // Each run has a few kinds of fault, since all at once would drown each other out.
    let share = rng.random_range(0.05..0.6);
    let faults: Vec<_> = Fault::ALL.iter().copied().filter(|_| rng.random_bool(share)).collect();
    let thresholds = if rng.random_bool(0.1) { Thresholds::default() } else { small(&mut rng) };
    let cluster = Cluster::with_thresholds(seed, machines, thresholds).await;
    let (model, struck, backups, waits, commands, witnesses) = Default::default();
    let mut run = Run { cluster, model, rng, struck, strikes: 0, backups, waits, commands, witnesses };
    if run.rng.random_bool(0.25) {
        run.cluster.pair_phone(0).await.expect("a phone pairs");
        run.cluster.register_phone(0).await;
    }
    for _ in 0..run.rng.random_range(8..if is_large { 50 } else { 26 }) {
        match faults.choose(&mut run.rng).copied().filter(|_| run.rng.random_bool(0.35)) {
            Some(fault) => run.strike(fault).await,
            None => run.work().await,
        }
        run.pass_a_moment().await;
    }
    run.heal().await;
    run.check().await;
    run.cluster.trace
}

pub(super) struct Run {
    pub(super) cluster: Cluster,
    pub(super) model: Model,
    pub(super) rng: StdRng,
    pub(super) struck: BTreeSet<Fault>,
    pub(super) strikes: u32,
    pub(super) backups: Vec<Backup>,
    pub(super) waits: Vec<Wait>,
    pub(super) commands: Vec<Sent>,
    pub(super) witnesses: Witnesses,
}

impl Run {
    /// One is always awake.
    pub(super) fn any_machine(&mut self) -> usize {
        let machines = &self.cluster.machines;
        let awake =
            (0..machines.len()).filter(|&index| !matches!(machines[index].power, Power::Asleep { .. }));
        awake.choose(&mut self.rng).expect("a machine is awake")
    }

    /// The relay that a machine is pointed at.
    pub(super) fn relay_of(&self, machine: usize) -> Option<usize> {
        let address = self.cluster.machines[machine].engine.destination()?;
        self.cluster.relays.iter().position(|relay| relay.address == *address)
    }

    pub(super) async fn pass_a_moment(&mut self) {
        for _ in 0..*[0, 0, 1, 3, 10, 40].choose(&mut self.rng).expect("a choice") {
            self.cluster.stir().await;
        }
        self.cluster.time += Duration::from_millis(self.rng.random_range(0..400));
        self.collect();
    }
}

/// Every count, so low that a run of a few dozen writes crosses it.
fn small(rng: &mut StdRng) -> Thresholds {
    Thresholds {
        changes: rng.random_range(1..5),
        past_writers: rng.random_range(0..2),
        writes_per_sweep: rng.random_range(1..5),
        retention_divisor: 500,
        outbox_bytes: rng.random_range(1000..20_000),
        cache_bytes: rng.random_range(0..30_000),
        uses_per_trim: 8,
        unstored_merges: rng.random_range(0..4),
        batch_bytes: rng.random_range(500..8000),
        page_names: rng.random_range(4..20),
        page_writers: rng.random_range(4..20),
        appends_in_flight: rng.random_range(1..4),
        chunks_in_flight: rng.random_range(1..4),
        replay_on_join: 4,
        commands_remembered: rng.random_range(1..3),
        push_orders_per_entry: rng.random_range(1..3),
    }
}
