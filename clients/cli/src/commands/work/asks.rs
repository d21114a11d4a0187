use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use belfry_domain::work::{AnswerView, Delivery, Phase, Question, Row};
use belfry_node::{
    actions::work::{self, Taken},
    host::process,
};
use clap::Args;
use serde::Serialize;

use super::{Target, draw, unnamed};
use crate::{
    client::Client,
    duration,
    invocation::{Invocation, tell},
};

/// Raise the row's hand with a question
#[derive(Args)]
pub(crate) struct Ask {
    text: String,
    /// An answer to offer; repeat it for each
    #[arg(long = "option", value_name = "OPTION")]
    options: Vec<String>,
    /// Wait for the answer, and print it
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long; the question stays open
    #[arg(long, requires = "wait", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// The ask's own id; asking again with it raises nothing new
    #[arg(long)]
    ask: Option<String>,
    #[command(flatten)]
    row: Target,
}

/// Answer a row's question or approval; only a person may
#[derive(Args)]
pub(crate) struct Answer {
    /// For an approval: allow, deny, or "deny: REASON"
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// The ask's id or the start of it, needed when several are open
    #[arg(long)]
    ask: Option<String>,
    #[command(flatten)]
    row: Target,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Received {
    id: String,
    ask_id: String,
    answer: String,
}

#[derive(Serialize)]
struct Sent {
    #[serde(flatten)]
    row: Row,
    answer: AnswerView,
}

impl Ask {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let question = Question { text: self.text, options: self.options, ..Question::default() };
        let waiter = self.wait.then(process::own).flatten();
        let ask =
            |id| work::Ask { id, ask: self.ask.clone(), question: question.clone(), waiter: waiter.clone() };
        let asked = self.row.report(cli, ask)?;
        if !cli.client()?.node_is_running()? {
            tell("warning", "the node is not running, so no other device will see this until `belfry up`");
        }
        if !self.wait {
            return cli.print(&asked, |asked| format!("{} (ask {})", draw::line(&asked.row), asked.ask_id));
        }

        let (id, ask_id) = (asked.row.id, asked.ask_id);
        let take = work::Take { id: id.clone(), asks: vec![ask_id.clone()], options: vec![question.options] };
        let check =
            |client: &mut Client| Ok(Some(client.run(take.clone())?).filter(|taken| *taken != Taken::NotYet));
        match cli.client()?.wait_for(self.timeout, |event| event.id == id, check)? {
            Some(Taken::Answers(answers)) => cli
                .print(&Received { id, ask_id, answer: answers.concat() }, |received| {
                    received.answer.clone()
                }),
            Some(_) => {
                bail!("the question was withdrawn: its row ended, was deleted or was given a new prompt")
            }
            None => {
                waiter.map(|waiter| cli.run(work::Release { id, waiter })).transpose()?;
                bail!(
                    "timed out with no answer; the question stays open, and `--ask {ask_id}` resumes the wait"
                )
            }
        }
    }
}

impl Answer {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let id = self.row.find(cli)?;
        let ask = self.ask.map(|typed| cli.whole_ask_id(id.clone(), typed)).transpose()?;
        let id = match (id, &ask) {
            (Some(id), _) => id,
            (None, Some(ask)) => row_asking(cli, ask)?,
            (None, None) => return Err(unnamed()),
        };
        let row = cli.run(work::Answer { id, ask: ask.clone(), text: self.text })?;
        let is_ours = |answer: &&AnswerView| {
            answer.state != Delivery::TooLate && ask.as_ref().is_none_or(|ask| answer.ask_id == *ask)
        };
        let Some(answer) = row.answers.iter().find(is_ours).cloned() else {
            return cli.print(&row, draw::line);
        };
        let Sent { row, answer } = Sent { row, answer }.follow(cli.client()?)?;
        ensure!(answer.state != Delivery::TooLate, "too late: that ask was already answered or withdrawn");
        cli.print(&Sent { row, answer }, |sent| format!("{}.", sent.answer.label))
    }
}

impl Sent {
    /// Waits a moment to learn what became of the answer, unless that will take longer.
    fn follow(self, client: &mut Client) -> Result<Self> {
        let may_be_soon = self.row.asks.is_empty() && !self.row.status.stale && client.node_is_running()?;
        if self.answer.state != Delivery::Waiting || !may_be_soon {
            return Ok(self);
        }
        let check = |client: &mut Client| {
            let row = client.run(work::Show { id: self.row.id.clone() })?;
            let same =
                |answer: &&AnswerView| answer.ask_id == self.answer.ask_id && answer.by == self.answer.by;
            let answer =
                row.answers.iter().find(same).filter(|answer| answer.state != Delivery::Waiting).cloned();
            Ok(answer.map(|answer| Self { row, answer }))
        };
        Ok(client.wait_for(Some(DELIVERY_WAIT), |event| event.id == self.row.id, check)?.unwrap_or(self))
    }
}

fn row_asking(cli: &mut Invocation, ask: &str) -> Result<String> {
    let mut rows = cli.run(work::List { phase: Some(Phase::NeedsYou), ..work::List::default() })?;
    rows.retain(|row| row.asks.iter().any(|open| open.id == ask));
    ensure!(rows.len() < 2, "several rows have such an ask; name the row with --id");
    Ok(rows.pop().context("no row that needs you has that ask; name the row with --id")?.id)
}

/// Many round trips to a distant machine. Past it, the row goes on showing how the answer stands.
const DELIVERY_WAIT: Duration = Duration::from_secs(3);
