//! What hooks and the watcher of processes report.

use belfry_domain::{
    presence::Presence,
    work::{self, Event, KIND, Outcome, Place, Process, Work},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{change, here};
use crate::actions::{Access, Action, Context, Result, presence, projects};

/// Records an event from a coding agent's hook on the row with exactly this id, making it if need be.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Observe {
    pub id: String,
    pub event: Event,
    #[serde(flatten)]
    pub place: Place,
    /// The hook, if it will wait for the answers to a request.
    pub waiter: Option<Process>,
    /// The hook hides the agent's prompt, so it is to wait only if the person is away.
    #[serde(default)]
    pub only_if_away: bool,
    /// A script is driving the chat, so its prompts say nothing of where the person is.
    #[serde(default)]
    pub unattended: bool,
}

impl Action for Observe {
    const NAME: &str = "work.observe";
    const ACCESS: Access = Access::Local;
    type Output = ();

    fn subject(&self) -> Option<(&'static str, &str)> {
        Some((KIND, &self.id))
    }

    fn texts(&mut self) -> Vec<&mut String> {
        self.event.texts().into_iter().chain(&mut self.place.branch).collect()
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        work::check_id(&self.id)?;
        let fields = cx.fields(KIND, &self.id).await?;
        // The end of a chat is no reason to bring back a row that was deleted.
        if fields.is_empty() && self.event == Event::Closed {
            return Ok(());
        }
        // A child's prompts come from its parent.
        if matches!(self.event, Event::Prompted { .. })
            && !self.unattended
            && Work(&fields).parent().is_none()
        {
            presence::touch(cx).await?;
        }
        projects::introduce(cx, self.place.project.as_deref(), &self.place.lineage).await?;
        let may_wait = !self.only_if_away || presence::state(cx).await? == Presence::Away;
        let (machine, waiter) =
            (cx.me().to_string(), self.waiter.filter(|_| may_wait).map(|process| here(cx, process)));
        let edit = Work(&fields).observe(self.event, &self.place, &machine, waiter.as_ref(), cx.now())?;
        change(cx, &self.id, edit).await.map(drop)
    }
}

/// Lists the processes on this machine that rows depend on, each with its row's id.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Watched {}

impl Action for Watched {
    const NAME: &str = "work.watched";
    const ACCESS: Access = Access::Local;
    type Output = Vec<(String, Process)>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<(String, Process)>> {
        let rows = cx.locals::<Vec<Process>>(PROCESSES).await?.into_iter();
        Ok(rows
            .flat_map(|(id, processes)| processes.into_iter().map(move |process| (id.clone(), process)))
            .collect())
    }
}

/// Records that a process on this machine has ended without a word.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Gone {
    pub id: String,
    pub process: Process,
}

impl Action for Gone {
    const NAME: &str = "work.gone";
    const ACCESS: Access = Access::Local;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let fields = cx.fields(KIND, &self.id).await?;
        let (work, waiter) = (Work(&fields), here(cx, self.process));
        let mut edit = work.release(&waiter);
        if work.process() == Some(waiter.process) && work.machine() == Some(waiter.machine) {
            edit = edit.and(work.exit(Outcome::Died, Some("It ended in the middle of its work")));
        }
        let fields = change(cx, &self.id, edit).await?;
        index_processes(cx, &self.id, Work(&fields));
        Ok(())
    }
}

/// Kept apart from the rows, so that a starting node need not read them all to know what to watch.
pub(super) fn index_processes(cx: &mut Context<'_>, id: &str, work: Work) {
    let (key, me) = (format!("{PROCESSES}{id}"), cx.me().to_string());
    let ours: Vec<_> =
        work.processes().filter(|(machine, _)| *machine == me).map(|(_, process)| process).collect();
    if ours.is_empty() { cx.remove_local(&key) } else { cx.set_local(&key, &ours) }
}

const PROCESSES: &str = "work/processes/";
