//! Views: what read actions return, published so that a phone can show it while every machine sleeps.

use std::{collections::BTreeSet, io::Write, time::Duration};

use belfry_domain::{devices, notifications, presets, secrets, settings, usage::ledger, work};
use belfry_sync_proto::{Role, limits::VIEW_BYTES};
use flate2::{Compression, write::DeflateEncoder};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    StoreError,
    actions::{Caller, Request},
    engine::{News, State},
};

#[derive(PartialEq)]
pub struct View {
    pub name: &'static str,
    pub method: &'static str,
    params: &'static str,
    /// The kinds of document that it shows. With `devices` among them, it also shows who is online.
    kinds: &'static [&'static str],
}

/// All that the web app shows. The board is first, since it is what a person waits for.
pub const VIEWS: &[View] = &[
    View::new("board", "work.list", BOARD, &[work::KIND, devices::KIND]),
    View::new("secretRequests", "secrets.requests", "{}", &[secrets::request::KIND, devices::KIND]),
    View::new("inbox", "notifications.list", r#"{"limit":100}"#, &[notifications::KIND, settings::KIND]),
    View::new("settings", "settings.list", "{}", &[settings::KIND]),
    View::new("devices", "devices.list", "{}", &[devices::KIND, notifications::route::KIND]),
    View::new("routes", "push.routes", "{}", &[devices::KIND, notifications::route::KIND]),
    View::new("pushLog", "push.log", r#"{"limit":10}"#, &[notifications::delivery::KIND]),
    View::new("usage", "usage.graphs", "{}", &[ledger::PAGE_KIND, ledger::ROW_KIND, settings::KIND]),
    View::new("presets", "presets.list", "{}", &[presets::KIND]),
];

impl View {
    pub fn params(&self) -> &'static RawValue {
        serde_json::from_str(self.params).expect("a view's params are JSON")
    }

    pub fn is_outdated_by(&self, news: &News) -> bool {
        (news.network && self.kinds.contains(&devices::KIND))
            || news.documents.iter().any(|changed| self.kinds.contains(&&*changed.name.kind))
    }

    /// The view as the web app reads it.
    pub fn json(&self, made_at: Timestamp, value: &RawValue) -> String {
        self.partial_json(made_at, value, 0)
    }

    const fn new(
        name: &'static str,
        method: &'static str,
        params: &'static str,
        kinds: &'static [&'static str],
    ) -> Self {
        Self { name, method, params, kinds }
    }

    fn partial_json(&self, made_at: Timestamp, value: impl Serialize, omitted: usize) -> String {
        let published = Published { name: self.name, made_at, value, omitted };
        serde_json::to_string(&published).expect("a view is plain data")
    }

    /// Deflated, and within the relay's limit. A list loses its end, where the least urgent items are.
    fn pack(&self, made_at: Timestamp, value: &RawValue) -> Option<Vec<u8>> {
        deflate(&self.json(made_at, value)).or_else(|| {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            let mut lengths = (1..=items.len().checked_ilog2()? + 1).map(|halvings| items.len() >> halvings);
            lengths.find_map(|kept| deflate(&self.partial_json(made_at, &items[..kept], items.len() - kept)))
        })
    }
}

/// Which views are out of date at the relay.
#[derive(Default)]
pub(crate) struct Views {
    stale: BTreeSet<&'static str>,
    not_before: Duration,
}

impl Views {
    /// The relay has acknowledged a write of this machine's to a document of this kind.
    pub(crate) fn outdate(&mut self, kind: &str) {
        self.stale.extend(VIEWS.iter().filter(|view| view.kinds.contains(&kind)).map(|view| view.name));
    }

    pub(crate) fn outdate_all(&mut self) {
        self.stale.extend(VIEWS.iter().map(|view| view.name));
    }

    pub(crate) fn wake_at(&self) -> Option<Duration> {
        (!self.stale.is_empty()).then_some(self.not_before)
    }

    /// The name and plaintext of each view that is due.
    pub(crate) async fn render(
        &mut self,
        state: &mut State,
    ) -> Result<Vec<(&'static str, Vec<u8>)>, StoreError> {
        let viewer = state.account.roster.members().find(|seat| seat.member.role != Role::Machine);
        let Some(viewer) = viewer.map(|seat| Caller::Viewer(seat.id)) else {
            self.stale.clear();
            return Ok(Vec::new());
        };
        if self.wake_at().is_none_or(|due| due > state.uptime) {
            return Ok(Vec::new());
        }
        let (mut rendered, mut bytes) = (Vec::new(), 0);
        for view in VIEWS.iter().filter(|view| self.stale.remove(view.name)) {
            // As a viewer, so that no view can show what a viewer may not read.
            let reply = match Request::parse(view.method, view.params(), viewer) {
                Ok(request) => request.perform(state, None).await?.0,
                Err(error) => Err(error),
            };
            bytes += reply.as_ref().map_or(0, |value| value.get().len() as u32);
            match reply.map(|value| view.pack(state.now, &value)) {
                Ok(Some(packed)) => rendered.push((view.name, packed)),
                Ok(None) => tracing::warn!(view = view.name, "a view is too large to publish"),
                Err(error) => tracing::error!(view = view.name, %error, "could not make a view"),
            }
        }
        self.not_before = state.uptime + PAUSE.max(PAUSE_PER_BYTE * bytes);
        Ok(rendered)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Published<T> {
    name: &'static str,
    made_at: Timestamp,
    value: T,
    omitted: usize,
}

/// `None` if it would be over the limit once sealed.
fn deflate(json: &str) -> Option<Vec<u8>> {
    let mut deflater = DeflateEncoder::new(Vec::new(), Compression::fast());
    let bytes = deflater.write_all(json.as_bytes()).and_then(|()| deflater.finish());
    Some(bytes.expect("writing to memory cannot fail"))
        .filter(|bytes| bytes.len() < VIEW_BYTES - SEALING_BYTES)
}

/// Each change sends the whole view, so it leaves out the settled rows that pile up over the years.
const BOARD: &str = r#"{"all":true,"limit":1500,"settled":30}"#;
/// The first change goes at once, and a burst is published no more often than this.
const PAUSE: Duration = Duration::from_millis(100);
/// Large views go less often, so that they take little from sync: 1,000 rows about six times a second.
const PAUSE_PER_BYTE: Duration = Duration::from_nanos(250);
const SEALING_BYTES: usize = 256;

#[cfg(test)]
mod tests {
    use belfry_sync_proto::Digest;
    use rand::{SeedableRng, rngs::StdRng};
    use serde_json::{Value, value::to_raw_value};

    use super::*;

    #[test]
    fn a_list_that_is_too_large_keeps_its_start_and_counts_the_rest() {
        let rng = &mut StdRng::seed_from_u64(1);
        let items: Vec<_> = (0..40_000).map(|_| Digest::random(rng).to_string()).collect();

        let packed = VIEWS[0].pack(Timestamp::UNIX_EPOCH, &to_raw_value(&items).unwrap()).unwrap();

        let view: Value = serde_json::from_reader(flate2::read::DeflateDecoder::new(&packed[..])).unwrap();
        assert!(packed.len() < VIEW_BYTES);
        // How many fit depends on the compressor. Even uncompressed, 10,000 do.
        let kept = view["value"].as_array().unwrap().len();
        assert!((10_000..40_000).contains(&kept), "{kept} were kept");
        assert!(view["value"] == serde_json::json!(items[..kept]));
        assert_eq!(view["omitted"], 40_000 - kept);
    }
}
