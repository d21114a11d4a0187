//! A relay's push worker and the provider behind it, which takes most pushes and refuses a few.

use belfry_push::Settlement;
use belfry_relay::session::{Event, Input, Topics};
use belfry_sync_proto::push::{PushOutcome, Verdict};
use rand::RngExt;

use super::{Cluster, log, relay::millis};

impl Cluster {
    /// Hands over the pushes that are due. A relay whose disk is full tries again later.
    pub(super) async fn push(&mut self, relay: usize) {
        let (store, now) = (self.relays[relay].shared.store.clone(), millis(self.time));
        let claim = store.claim_pushes(now, now + LEASE_MS, usize::from(u16::MAX)).await.expect("a queue");
        self.relays[relay].push_due = claim.next_due;
        let mut settlements = Vec::new();
        for queued in claim.jobs {
            let verdict = if queued.cancelled {
                Verdict::Cancelled
            } else if self.rng.random_bool(REFUSED) {
                Verdict::Failed("BadDeviceToken".into())
            } else {
                let phone = self.phones.iter_mut().find(|phone| Some(phone.id()) == queued.job.device);
                phone.expect("a push is for a phone").ring(&queued.job.payload);
                Verdict::Accepted
            };
            log::tell(self.time, format_args!("push {}: {verdict:?}", queued.job.key));
            let (account, key) = (queued.account, queued.job.key);
            let outcome = Some(PushOutcome { key, time: now, verdict });
            settlements.push(Settlement { account, key, retry_at: None, attempts: 0, outcome });
        }
        if settlements.is_empty() {
            return;
        }
        let settled = store.settle_pushes(now, &settlements).await;
        assert!(settled.is_ok() || self.relays[relay].is_disk_full, "{settled:?}");
        self.tell_sessions(relay, Topics::SHARED_MAIL);
    }

    /// What a relay does when something other than a session has written to its database.
    pub(super) fn tell_sessions(&mut self, relay: usize, topics: Topics) {
        for wire in self.wires.values_mut().filter(|wire| wire.relay == relay && wire.subscribed) {
            wire.inner.push_back(Input::Event(Event::Changed(topics)));
        }
    }
}

const LEASE_MS: i64 = 10_000;
const REFUSED: f64 = 0.1;
