//! Reports from processes that cannot wait for the node, and so may have to send them again by way of the spool.

use belfry_domain::{
    Fields,
    work::{Effect, Event, KIND, Receipt, Receipts, Work},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Exit, Note, Observe, Start, Update};
use crate::actions::{Access, Action, ActionError, Context, Result};

/// Carries out a hook's or a tracked command's report once, though it may come twice or late.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// Random, and the same for a repeat.
    pub key: u64,
    /// When the reported thing happened.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Whether its sender has given up on it.
    #[serde(default)]
    pub late: bool,
    #[serde(flatten)]
    pub report: Report,
}

/// An action on one row, which it names in full.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "method", content = "params")]
pub enum Report {
    #[serde(rename = "work.observe")]
    Observe(Observe),
    #[serde(rename = "work.start")]
    Start(Start),
    #[serde(rename = "work.note")]
    Note(Note),
    #[serde(rename = "work.exit")]
    Exit(Exit),
}

impl Action for Record {
    const NAME: &str = "work.record";
    const ACCESS: Access = Access::Local;
    type Output = ();

    fn subject(&self) -> Option<(&'static str, &str)> {
        Some((KIND, self.report.row()?))
    }

    fn texts(&mut self) -> Vec<&mut String> {
        match &mut self.report {
            Report::Observe(observe) => observe.texts(),
            Report::Start(start) => start.texts(),
            Report::Note(note) => note.texts(),
            Report::Exit(exit) => exit.texts(),
        }
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let Self { key, at, late, report } = self;
        let mut receipts: Receipts = cx.local(RECEIPTS).await?.unwrap_or_default();
        if receipts.has(key) {
            return Ok(());
        }
        let row = report.row().ok_or_else(|| ActionError::invalid("give the row's id"))?.to_owned();
        let (effect, before) = (report.effect(), cx.fields(KIND, &row).await?);
        match report {
            Report::Observe(observe) if late => {
                if receipts.overtake(&row, Work(&before), &observe.event, at, cx.now()) {
                    keep_title(cx, observe, &before).await?;
                } else {
                    // Its hook has gone, and an old prompt does not say where the person is now.
                    Observe { waiter: None, unattended: true, ..observe }.run(cx).await?;
                }
            }
            Report::Observe(observe) => observe.run(cx).await?,
            Report::Start(start) if late => start_late(cx, start).await?,
            Report::Start(start) => drop(start.run(cx).await?),
            Report::Note(note) => note.run(cx).await?,
            Report::Exit(exit) => drop(exit.run(cx).await?),
        }
        if !late {
            // Most of a busy agent's events change nothing, and a receipt would make each wait for the disk.
            if cx.fields(KIND, &row).await? == before {
                return Ok(());
            }
            receipts.forget_old(cx.now());
        }
        receipts.add(Receipt { key, row, at, effect });
        cx.set_local(RECEIPTS, &receipts);
        Ok(())
    }
}

impl Report {
    pub fn row(&self) -> Option<&str> {
        match self {
            Self::Start(start) => start.id.as_deref(),
            Self::Observe(Observe { id, .. }) | Self::Note(Note { id, .. }) | Self::Exit(Exit { id, .. }) => {
                Some(id)
            }
        }
    }

    fn effect(&self) -> Effect {
        match self {
            Self::Observe(observe) => observe.event.effect(),
            Self::Start(_) | Self::Exit(_) => Effect::Turn,
            Self::Note(_) => Effect::Other,
        }
    }
}

/// A chat's first prompt names its row, however late it comes.
async fn keep_title(cx: &mut Context<'_>, overtaken: Observe, row: &Fields) -> Result<()> {
    if let (Event::Prompted { text }, None) = (overtaken.event, row.cell("title")) {
        Update { id: overtaken.id, title: Some(text), lane: None }.run(cx).await?;
    }
    Ok(())
}

/// Nobody is left to tell that the parent was not found, and the row is worth more than the link.
async fn start_late(cx: &mut Context<'_>, mut start: Start) -> Result<()> {
    if let Some(parent) = &start.parent
        && cx.get(KIND, parent).await?.is_none()
    {
        (start.parent, start.relation) = (None, None);
    }
    start.run(cx).await.map(drop)
}

const RECEIPTS: &str = "work/receipts";
