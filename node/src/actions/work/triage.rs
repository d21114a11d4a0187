//! Putting rows aside and away.

use std::{collections::BTreeMap, sync::Arc};

use belfry_domain::{
    Fields,
    work::{KIND, Phase, Row, Work},
};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{change, find, revise};
use crate::actions::{Access, Action, Context, Query, Result, notifications, projects, push};

/// Puts a row aside until its time is up, it asks something new or it fails.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Snooze {
    pub id: String,
    pub seconds: f64,
    /// The `version` of the row that the person saw.
    pub version: Option<String>,
}

impl Action for Snooze {
    const NAME: &str = "work.snooze";
    const ACCESS: Access = Access::Everyone;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        let (length, now) = (SignedDuration::try_from_secs_f64(self.seconds).unwrap_or_default(), cx.now());
        revise(cx, &self.id, |work| work.check_version(self.version.as_deref()).and(work.snooze(length, now)))
            .await
    }
}

/// Ends a snooze.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Wake {
    pub id: String,
}

impl Action for Wake {
    const NAME: &str = "work.wake";
    const ACCESS: Access = Access::Everyone;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| Ok(work.wake())).await
    }
}

/// Keeps a row from ringing.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Mute {
    pub id: String,
}

impl Action for Mute {
    const NAME: &str = "work.mute";
    const ACCESS: Access = Access::Everyone;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| Ok(work.mute(true))).await
    }
}

/// Lets a row ring again.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unmute {
    pub id: String,
}

impl Action for Unmute {
    const NAME: &str = "work.unmute";
    const ACCESS: Access = Access::Everyone;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| Ok(work.mute(false))).await
    }
}

/// Takes a row off the board, until it asks something new.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Settle {
    pub id: String,
    /// The `version` of the row that the person saw.
    pub version: Option<String>,
}

impl Action for Settle {
    const NAME: &str = "work.settle";
    const ACCESS: Access = Access::People;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| work.check_version(self.version.as_deref()).map(|()| work.settle())).await
    }
}

/// Puts a settled row back on the board.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unsettle {
    pub id: String,
}

impl Action for Unsettle {
    const NAME: &str = "work.unsettle";
    const ACCESS: Access = Access::People;
    type Output = Row;

    async fn run(self, cx: &mut Context<'_>) -> Result<Row> {
        revise(cx, &self.id, |work| Ok(work.unsettle())).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Settled {
    /// How many rows.
    pub settled: usize,
}

/// Settles every row that is done.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SettleDone {
    /// Only these rows, each at the version that was seen, so that a late command settles nothing new.
    pub only: Option<BTreeMap<String, String>>,
}

impl Action for SettleDone {
    const NAME: &str = "work.settleDone";
    const ACCESS: Access = Access::People;
    type Output = Settled;

    async fn run(self, cx: &mut Context<'_>) -> Result<Settled> {
        let mut rows = cx.list(Query::kind(KIND).shelf(Phase::Done.name())).await?;
        rows.extend(cx.list(Query::kind(KIND).shelf(Phase::Snoozed.name())).await?);
        if let Some(seen) = &self.only {
            rows.retain(|(id, fields)| seen.get(id) == Some(&Work(fields).version()));
        }
        let now = cx.now();
        settle_each(cx, rows, |work| work.phase(now) == Phase::Done).await
    }
}

/// Reports that a lane's pull request was merged, which settles its rows that have no open ask.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Merged {
    pub lane: String,
    /// Such as `github.com/acme/shop`. Rows with no project match any.
    pub project: Option<String>,
}

impl Action for Merged {
    const NAME: &str = "work.merged";
    const ACCESS: Access = Access::Local;
    type Output = Settled;

    fn texts(&mut self) -> Vec<&mut String> {
        // So that it matches the lane as its rows have it.
        vec![&mut self.lane]
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<Settled> {
        let (rows, now) = (cx.list(Query::kind(KIND).tag(&self.lane)).await?, cx.now());
        let names = projects::names(cx, self.project.as_deref()).await?;
        let is_over = |work: Work| {
            work.project().is_none_or(|project| names.contains(&project))
                && work.open_asks().next().is_none()
                && work.phase(now) != Phase::Settled
        };
        settle_each(cx, rows, is_over).await
    }
}

/// Deletes a row, its notifications and their pushes on every machine. A write that this machine has not seen
/// brings the row back.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Delete {
    pub id: String,
    /// The `version` of the row that the person saw.
    pub version: Option<String>,
}

impl Action for Delete {
    const NAME: &str = "work.delete";
    const ACCESS: Access = Access::People;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let fields = find(cx, &self.id).await?;
        Work(&fields).check_version(self.version.as_deref())?;
        cx.delete(KIND, &self.id).await?;
        if let Some(parent) = Work(&fields).parent() {
            let edit = Work(&*cx.fields(KIND, &parent.id).await?).clear_report(&self.id);
            if !edit.is_empty() {
                cx.edit(KIND, &parent.id, edit).await?;
            }
        }
        let notifications = notifications::delete_of_row(cx, (&self.id, Work(&fields))).await?;
        push::delete_of_row(cx, (&self.id, Work(&fields)), &notifications).await
    }
}

async fn settle_each(
    cx: &mut Context<'_>,
    mut rows: Vec<(String, Arc<Fields>)>,
    fits: impl Fn(Work) -> bool,
) -> Result<Settled> {
    rows.retain(|(_, fields)| fits(Work(fields)));
    cx.load(KIND, Vec::from_iter(rows.iter().map(|(id, _)| id))).await?;
    for (id, fields) in &rows {
        change(cx, id, Work(fields).settle()).await?;
    }
    Ok(Settled { settled: rows.len() })
}
