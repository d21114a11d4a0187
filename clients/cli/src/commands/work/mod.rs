mod asks;
mod board;
mod draw;

use std::{fmt::Display, time::Duration};

use anyhow::{Context, Result};
use belfry_domain::{
    ids::Family,
    work::{self as rules, Event, Place, Relation, Row},
};
use belfry_node::{
    actions::{Action, Fault, work},
    host::{checkout::Checkout, process},
};
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
    error::ErrorKind,
};

use crate::{
    client::{Client, chat_id},
    duration,
    invocation::Invocation,
};

/// Report on a row, answer it, or see the board
///
/// The row is --id, or else the one named by BELFRY_WORK_ID, ADE_CHAT_SESSION_ID or the agent's own variable.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Work {
    /// Make a row, or set one to work again
    Start {
        title: String,
        #[command(flatten)]
        new: NewRow,
    },
    /// Set the row's status line; the phase does not change
    Note {
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[command(flatten)]
        row: Target,
    },
    /// Rename the row or its lane
    #[command(group = clap::ArgGroup::new("names").required(true).multiple(true))]
    Update {
        #[arg(long, group = "names")]
        title: Option<String>,
        /// An empty one goes back to the branch
        #[arg(long, group = "names")]
        lane: Option<String>,
        #[command(flatten)]
        row: Target,
    },
    Ask(asks::Ask),
    Answer(asks::Answer),
    /// Say that the work is done
    Done(Named),
    /// Say that the work has failed
    Fail {
        reason: Option<String>,
        #[command(flatten)]
        row: Target,
    },
    /// Put the row aside until the time is up, it asks something new or it fails
    Snooze {
        /// Such as 30m or 2h
        #[arg(value_parser = duration::parse)]
        duration: Duration,
        #[command(flatten)]
        row: Target,
    },
    /// End a snooze
    Wake(Named),
    /// Keep the row from ringing
    Mute(Named),
    /// Let the row ring again
    Unmute(Named),
    /// Take a row off the board; only a person may
    Settle {
        #[command(flatten)]
        row: Named,
        /// Every row that is done
        #[arg(long, conflicts_with_all = ["id", "row"])]
        done: bool,
    },
    /// Put a settled row back on the board
    Unsettle(Named),
    /// Report that a lane's pull request was merged, which settles its rows
    Merged {
        /// [default: this folder's branch]
        #[arg(long)]
        lane: Option<String>,
        /// Such as github.com/acme/shop [default: this folder's]
        #[arg(long)]
        project: Option<String>,
    },
    /// Delete a row on every machine
    Delete(Named),
    List(board::List),
    /// Show a row, with the whole of what it asks
    Show(Named),
    Wait(board::Wait),
}

#[derive(Args)]
pub(crate) struct NewRow {
    /// The row's id, if you want to choose it
    #[arg(long)]
    id: Option<String>,
    /// [default: this folder's branch]
    #[arg(long)]
    lane: Option<String>,
    /// The row that started this one; needs --type
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// A subagent's end wakes whoever waits on its parent; a peer's only leaves a note
    #[arg(long = "type", value_name = "TYPE", value_parser = one_of::<Relation>(&["subagent", "peer"]))]
    relation: Option<Relation>,
}

#[derive(Args)]
pub(crate) struct Target {
    /// The row's id, or the start of a generated one
    #[arg(long)]
    id: Option<String>,
}

// For a command that takes nothing else, the id needs no flag.
#[derive(Args)]
pub(crate) struct Named {
    /// The same as --id
    #[arg(value_name = "ID", conflicts_with = "id")]
    row: Option<String>,
    #[command(flatten)]
    flagged: Target,
}

impl Work {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let row = match self {
            Self::Start { title, mut new } => {
                new.parent = cli.optional_id(Family::Row, new.parent)?;
                let mut start = new.start(title, place())?;
                // An agent that names itself as the parent is making another row, not renaming its own.
                start.id = start.id.or(chat_id().filter(|id| start.parent.as_ref() != Some(id)));
                cli.run(start)?
            }
            Self::Note { text, row } => {
                row.report(cli, |id| work::Note { id, text: text.clone() })?;
                if !cli.json {
                    return Ok(());
                }
                row.run(cli, |id| work::Show { id })?
            }
            Self::Update { title, lane, row } => {
                row.report(cli, |id| work::Update { id, title: title.clone(), lane: lane.clone() })?
            }
            Self::Done(row) => row.target().report(cli, |id| work::Done { id })?,
            Self::Fail { reason, row } => row.report(cli, |id| work::Fail { id, reason: reason.clone() })?,
            Self::Snooze { duration, row } => {
                row.run(cli, |id| work::Snooze { id, seconds: duration.as_secs_f64(), version: None })?
            }
            Self::Wake(row) => row.target().run(cli, |id| work::Wake { id })?,
            Self::Mute(row) => row.target().run(cli, |id| work::Mute { id })?,
            Self::Unmute(row) => row.target().run(cli, |id| work::Unmute { id })?,
            Self::Settle { done: true, .. } => return settle(cli, work::SettleDone { only: None }),
            Self::Settle { row, .. } => row.target().run(cli, |id| work::Settle { id, version: None })?,
            Self::Unsettle(row) => row.target().run(cli, |id| work::Unsettle { id })?,
            Self::Merged { lane, project } => {
                let here = place();
                let lane =
                    lane.or(here.branch).context("this folder is on no branch; name the lane with --lane")?;
                let project = project.or(super::project::current(cli)?);
                return settle(cli, work::Merged { lane, project });
            }
            Self::Delete(row) => {
                row.target().run(cli, |id| work::Delete { id, version: None })?;
                return cli.done("Deleted.");
            }
            Self::Show(row) => {
                check_processes(cli.client()?)?;
                let row = row.target().run(cli, |id| work::Show { id })?;
                return cli.print(&row, draw::page);
            }
            Self::Ask(command) => return command.run(cli),
            Self::Answer(command) => return command.run(cli),
            Self::List(command) => return command.run(cli),
            Self::Wait(command) => return command.run(cli),
        };
        cli.print::<Row>(&row, draw::line)
    }
}

impl NewRow {
    pub(super) fn start(self, title: String, place: Place) -> Result<work::Start> {
        let Self { id, lane, parent, relation } = self;
        if parent.is_some() != relation.is_some() {
            return Err(usage(format!("--parent and --type: {}", rules::Error::UntypedParent)));
        }
        Ok(work::Start { generated: id.is_none(), id, title, lane, parent, relation, place })
    }
}

impl Target {
    /// The id of the row that was typed, or else exactly the one in the environment.
    fn find(&self, cli: &mut Invocation) -> Result<Option<String>> {
        Ok(cli.optional_id(Family::Row, self.id.clone())?.or_else(chat_id))
    }

    fn run<A: Action>(&self, cli: &mut Invocation, action: impl FnOnce(String) -> A) -> Result<A::Output> {
        let id = self.find(cli)?.ok_or_else(unnamed)?;
        cli.run(action(id))
    }

    /// Like [`Self::run`]. A chat that has no hooks gets its row from the first thing that it reports.
    fn report<A: Action>(&self, cli: &mut Invocation, action: impl Fn(String) -> A) -> Result<A::Output> {
        let id = self.find(cli)?.ok_or_else(unnamed)?;
        match cli.run(action(id.clone())) {
            Err(error) if self.id.is_none() && is_not_found(&error) => {
                let (event, place) = (Event::Busy, place());
                cli.run(work::Observe {
                    id: id.clone(),
                    event,
                    place,
                    waiter: None,
                    only_if_away: false,
                    unattended: true,
                })?;
                cli.run(action(id))
            }
            outcome => outcome,
        }
    }
}

impl Named {
    fn target(self) -> Target {
        Target { id: self.row.or(self.flagged.id) }
    }
}

/// The project and branch of the current folder.
pub(super) fn place() -> Place {
    place_of(".")
}

pub(super) fn place_of(folder: &str) -> Place {
    let Some(checkout) = Checkout::find(folder.as_ref()) else { return Place::default() };
    let project = checkout.project();
    Place {
        project: Some(project.name),
        lineage: project.lineage,
        branch: checkout.branch,
        ..Place::default()
    }
}

/// A stopped node watches no processes, so a command that is about to read rows looks for itself.
fn check_processes(client: &mut Client) -> Result<()> {
    if !client.node_is_running()? {
        for (id, process) in client.run(work::Watched {})? {
            if process::is_visible(&process) && process::identify(process.pid).as_ref() != Some(&process) {
                client.run(work::Gone { id, process })?;
            }
        }
    }
    Ok(())
}

fn settle(cli: &mut Invocation, action: impl Action<Output = work::Settled>) -> Result<()> {
    let outcome = cli.run(action)?;
    cli.print(&outcome, |&work::Settled { settled }| {
        format!("Settled {settled} row{}.", if settled == 1 { "" } else { "s" })
    })
}

/// For clap: one of an enum's names in JSON.
fn one_of<T>(names: &[&'static str]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: serde::de::DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names.iter().copied()).try_map(|name| serde_json::from_value(name.into()))
}

fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Fault>().is_some_and(|fault| fault.code == Fault::NOT_FOUND)
}

fn unnamed() -> anyhow::Error {
    usage("name the row with --id; `belfry work list` shows them")
}

fn usage(message: impl Display) -> anyhow::Error {
    clap::Error::raw(ErrorKind::MissingRequiredArgument, format!("{message}\n")).into()
}
