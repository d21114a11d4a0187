//! Work rows. Every write but a note goes through [`change`], which tells whoever should know.

mod agents;
mod asks;
mod board;
mod news;
mod progress;
mod record;
mod triage;

use std::sync::Arc;

use belfry_domain::{
    Edit, Fields,
    work::{self, Delivery, KIND, Machine, Process, Reach, Row, Waiter, Work},
};

pub use self::{
    agents::{Gone, Observe, Watched},
    asks::{Answer, Ask, Asked, Release, Take, Taken},
    board::{List, Show},
    progress::{Done, Exit, Fail, Note, Start, Update},
    record::{Record, Report},
    triage::{Delete, Merged, Mute, Settle, SettleDone, Settled, Snooze, Unmute, Unsettle, Wake},
};
use super::{ActionError, Context, Result, devices, secrets};

/// The row as watchers see it: `None` once it is deleted.
pub(super) async fn show(cx: &mut Context<'_>, id: &str, fields: &Fields) -> Result<Option<Row>> {
    if fields.is_empty() { Ok(None) } else { present(cx, id, fields).await.map(Some) }
}

async fn present(cx: &mut Context<'_>, id: &str, fields: &Fields) -> Result<Row> {
    let mut machine = Machine::default();
    if let Some(device) = Work(fields).machine() {
        machine.name = Some(devices::name(cx, &device).await?);
        machine.reach = match device.parse().ok().and_then(|device| cx.is_online(device)) {
            Some(false) => Reach::Offline,
            None if cx.state.network.problem.is_some() => Reach::CutOff,
            _ => Reach::Fine,
        };
    }
    let mut row = Work(fields).row(id, machine, cx.now());
    // This machine may hold a secret that the answering one lacks. The asker reads a saved answer from here.
    for answer in row.answers.iter_mut().filter(|answer| answer.state != Delivery::Saved) {
        secrets::mask(cx).await?.apply_in_place(&mut answer.text);
    }
    Ok(row)
}

async fn find(cx: &mut Context<'_>, id: &str) -> Result<Arc<Fields>> {
    let missing = || format!("there is no row `{id}`; `belfry work list --all` shows them");
    cx.get(KIND, id).await?.ok_or_else(|| ActionError::NotFound(missing()))
}

/// Finds a row, makes the edit that `plan` gives, and shows the result.
async fn revise(
    cx: &mut Context<'_>,
    id: &str,
    plan: impl FnOnce(Work) -> Result<Edit, work::Error>,
) -> Result<Row> {
    let before = find(cx, id).await?;
    let after = change(cx, id, plan(Work(&before))?).await?;
    present(cx, id, &after).await
}

async fn change(cx: &mut Context<'_>, id: &str, edit: Edit) -> Result<Arc<Fields>> {
    let before = cx.fields(KIND, id).await?;
    let after = cx.edit(KIND, id, edit).await?;
    if !Work(&before).processes().eq(Work(&after).processes()) {
        agents::index_processes(cx, id, Work(&after));
    }
    if !Arc::ptr_eq(&before, &after) {
        news::tell(cx, id, Work(&before), Work(&after)).await?;
    }
    Ok(after)
}

fn here(cx: &Context<'_>, process: Process) -> Waiter {
    Waiter { machine: cx.me().to_string(), process }
}

impl From<work::Error> for ActionError {
    fn from(error: work::Error) -> Self {
        use work::Error::{NoSuchAsk, NotAnswerable, NothingAsked, Outdated, TooLate, TooManyAsks};
        match error {
            NoSuchAsk(_) => Self::NotFound(error.to_string()),
            NotAnswerable | NothingAsked | Outdated | TooLate | TooManyAsks => {
                Self::Conflict(error.to_string())
            }
            _ => Self::invalid(error),
        }
    }
}
