//! Reading rows.

use std::cmp::Reverse;

use belfry_domain::work::{KIND, Phase, Row, Work};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{find, present};
use crate::actions::{Access, Action, Context, Query, Result, devices};

/// Lists rows by phase, Needs you first, and within a phase the one that last asked, began or ended first.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct List {
    /// Settled rows too.
    pub all: bool,
    pub phase: Option<Phase>,
    /// A machine's name or id.
    pub machine: Option<String>,
    pub limit: Option<usize>,
    /// At most this many settled rows.
    pub settled: Option<usize>,
}

impl Action for List {
    const NAME: &str = "work.list";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<Row>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<Row>> {
        let machine = match &self.machine {
            Some(typed) => Some(devices::find(cx, typed).await?.1.id),
            None => None,
        };
        let is_wanted =
            |phase| self.phase.map_or(self.all || phase != Phase::Settled, |wanted| wanted == phase);
        let (now, limit) = (cx.now(), self.limit.unwrap_or(usize::MAX));
        let shelf = |phase: Phase| Query::kind(KIND).shelf(phase.name()).machine(machine.as_deref());
        // A snooze that has run out leaves its row on this shelf, whatever its phase.
        let snoozed = cx.list(shelf(Phase::Snoozed)).await?;
        let mut rows = Vec::new();
        for phase in Phase::ALL.into_iter().filter(|&phase| is_wanted(phase)) {
            let most = self.settled.filter(|_| phase == Phase::Settled).unwrap_or(usize::MAX);
            let room = most.min(limit - rows.len());
            let mut found: Vec<_> =
                snoozed.iter().filter(|(_, row)| Work(row).phase(now) == phase).cloned().collect();
            let is_mixed = !found.is_empty();
            if phase != Phase::Snoozed && room > 0 {
                found.extend(cx.list(shelf(phase).limit(room)).await?);
            }
            if is_mixed {
                found.sort_by_cached_key(|(_, row)| Reverse(Work(row).filing().rank));
            }
            for (id, row) in found.iter().take(room) {
                rows.push(present(cx, id, row).await?);
            }
        }
        Ok(rows)
    }
}

/// Shows one row.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Show {
    pub id: String,
}

impl Action for Show {
    const NAME: &str = "work.show";
    const ACCESS: Access = Access::Everyone;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        let fields = find(cx, &self.id).await?;
        present(cx, &self.id, &fields).await
    }
}
