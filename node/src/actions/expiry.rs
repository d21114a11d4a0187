//! Deletes the oldest documents of the shelves that are kept by count. A clock never decides it.

use std::collections::BTreeMap;

use belfry_domain::kinds::{RETENTION, Retention};

use super::{ActionError, Caller, Context, Query, Result};
use crate::{Changed, StoreError, Thresholds, engine::State};

/// The machine that writes to a kind tidies it, so that the others do not all send the same deletions.
pub(crate) struct Expiry {
    thresholds: Thresholds,
    writes: BTreeMap<&'static str, u32>,
}

impl Expiry {
    pub(crate) fn new(thresholds: Thresholds) -> Self {
        Self { thresholds, writes: BTreeMap::new() }
    }

    pub(crate) fn note(&mut self, documents: &[Changed]) {
        for changed in documents.iter().filter(|changed| changed.local && !changed.after.is_empty()) {
            if let Some(retention) = RETENTION.iter().find(|retention| retention.kind == changed.name.kind) {
                // The first write of a run is enough, or a node that restarts often would never sweep.
                *self.writes.entry(retention.kind).or_insert(self.thresholds.writes_per_sweep) += 1;
            }
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.writes.values().any(|&writes| writes >= self.thresholds.writes_per_sweep)
    }

    pub(crate) async fn sweep(&mut self, state: &mut State) -> Result<(), StoreError> {
        for (kind, writes) in
            self.writes.iter_mut().filter(|(_, writes)| **writes >= self.thresholds.writes_per_sweep)
        {
            *writes = 0;
            for retention in RETENTION.iter().filter(|retention| retention.kind == *kind) {
                let keep = retention.keep.div_ceil(self.thresholds.retention_divisor);
                let mut cx = Context::new(state, Caller::Node);
                expire(&mut cx, &Retention { keep, ..*retention }).await.or_else(ActionError::or_default)?;
                cx.finish().await?;
            }
        }
        Ok(())
    }
}

async fn expire(cx: &mut Context<'_>, &Retention { kind, shelf, keep }: &Retention) -> Result<()> {
    let surplus = cx.list(Query::kind(kind).shelf(shelf).skip(keep)).await?;
    let surplus: Vec<_> = surplus.into_iter().map(|(id, _)| id).collect();
    cx.load(kind, &surplus).await?;
    for id in surplus {
        cx.delete(kind, &id).await?;
    }
    Ok(())
}
