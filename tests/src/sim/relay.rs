//! A simulated relay: the real sessions on a database in memory.

use std::time::Duration;

use belfry_relay::{
    Store,
    session::{self, Policy},
};
use belfry_sync_proto::{Link, RelayAddress, Token};
use rand::rngs::StdRng;

use super::{disk, machine::wall_clock};

pub(super) struct Relay {
    pub(super) shared: session::Relay,
    pub(super) address: RelayAddress,
    /// Counts the times that it has lost data.
    pub(super) losses: u32,
    /// It will crash in its next append, after forwarding and before committing.
    pub(super) is_doomed: bool,
    pub(super) is_disk_full: bool,
    /// When its push worker next looks at the queue.
    pub(super) push_due: Option<i64>,
}

impl Relay {
    pub(super) async fn new(number: usize, time: Duration, rng: &mut StdRng) -> Self {
        let address = RelayAddress { hosts: vec![format!("relay{number}.test")], pin: None };
        // So low that a short run makes many checkpoints, and needs several reads to catch up.
        let policy = Policy {
            checkpoint_floor_bytes: 2048,
            entries_at_once: 3,
            letters_at_once: 2,
            ..Policy::new(address.hosts.clone(), Token::random(rng))
        };
        Self {
            shared: start(policy, None, time, rng).await,
            address,
            losses: 0,
            is_doomed: false,
            is_disk_full: false,
            push_due: None,
        }
    }

    pub(super) fn link(&self) -> String {
        Link::Signup { relay: self.address.clone(), token: self.shared.policy.signup }.to_string()
    }

    pub(super) async fn image(&self) -> Vec<u8> {
        self.shared.store.snapshot().await.expect("a database in memory")
    }

    pub(super) async fn reboot(&mut self, image: Option<&[u8]>, time: Duration, rng: &mut StdRng) {
        self.shared = start(self.shared.policy.clone(), image, time, rng).await;
        (self.is_disk_full, self.push_due) = (false, Some(0));
    }

    pub(super) async fn fill_disk(&mut self, is_full: bool) {
        if std::mem::replace(&mut self.is_disk_full, is_full) != is_full {
            let script = if is_full { disk::FAIL_RELAY } else { disk::MEND };
            self.shared.store.tamper(script).await.expect("a database in memory");
        }
    }
}

pub(super) fn millis(time: Duration) -> i64 {
    wall_clock(time).as_millisecond()
}

async fn start(policy: Policy, image: Option<&[u8]>, time: Duration, rng: &mut StdRng) -> session::Relay {
    let store = match image {
        Some(image) => Store::from_snapshot(image).await,
        None => Store::in_memory().await,
    };
    session::Relay::start(store.expect("a database in memory"), policy, millis(time), rng)
        .await
        .expect("a relay")
}
