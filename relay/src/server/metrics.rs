//! Counts for Prometheus. None is labelled with an account or a device.

use belfry_sync_proto::{Refusal, push::Verdict};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub(crate) struct Metrics {
    pub(crate) connections: Labelled<Gauge>,
    pub(crate) turned_away: Counter,
    pub(crate) received_bytes: Counter,
    pub(crate) sent_bytes: Counter,
    pub(crate) append_seconds: Histogram,
    refusals: Labelled<Counter>,
    pushes: Labelled<Counter>,
}

type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;

impl Metrics {
    /// In the OpenMetrics text format.
    pub(crate) fn render(&self) -> String {
        let mut registry = Registry::with_prefix("belfry_relay");
        registry.register("connections", "Open connections", self.connections.clone());
        registry.register("turned_away", "Connections refused before their hello", self.turned_away.clone());
        registry.register("received_bytes", "Bytes of frames from devices", self.received_bytes.clone());
        registry.register("sent_bytes", "Bytes of frames to devices", self.sent_bytes.clone());
        registry.register("append_seconds", "Time to commit an append", self.append_seconds.clone());
        registry.register("refusals", "Sessions that the relay has ended", self.refusals.clone());
        registry.register("pushes", "Outcomes of pushes", self.pushes.clone());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }

    pub(crate) fn count_refusal(&self, refusal: &Refusal) {
        let reason = match refusal {
            Refusal::Malformed(_) => "malformed",
            Refusal::UnknownAccount | Refusal::BadSignup | Refusal::AccountDeleted => "no_account",
            Refusal::NotAMember | Refusal::FormerMember => "not_a_member",
            Refusal::UnknownCursor => "unknown_cursor",
            Refusal::Moved(_) => "moved",
            Refusal::UnknownCode | Refusal::UsedCode | Refusal::ExpiredCode | Refusal::InviterAbsent => {
                "pairing"
            }
            Refusal::OverLimit(_) => "over_limit",
            Refusal::Unavailable(_) => "unavailable",
        };
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    pub(super) fn count_push(&self, verdict: &Verdict) {
        let verdict = match verdict {
            Verdict::Accepted => "accepted",
            Verdict::Cancelled => "cancelled",
            Verdict::Retrying(_) => "retrying",
            Verdict::Failed(_) => "failed",
            Verdict::Gone { .. } => "gone",
        };
        self.pushes.get_or_create(&[("verdict", verdict)]).inc();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            connections: Family::default(),
            turned_away: Counter::default(),
            received_bytes: Counter::default(),
            sent_bytes: Counter::default(),
            // From a quarter of a millisecond to four seconds.
            append_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 15)),
            refusals: Family::default(),
            pushes: Family::default(),
        }
    }
}
