use std::{
    io::{self, IsTerminal},
    thread::sleep,
    time::Duration,
};

use anyhow::{Result, bail};
use belfry_domain::{
    ids::Family,
    work::{Activity, KIND, Phase, Row},
};
use belfry_node::{actions::work, engine::Event};
use clap::Args;
use jiff::Timestamp;

use super::{check_processes, draw, is_not_found, one_of};
use crate::{
    client::Client,
    duration,
    invocation::{Invocation, write_line},
};

/// Show the board, Needs you first
#[derive(Args)]
pub(crate) struct List {
    /// Settled rows too
    #[arg(long)]
    all: bool,
    #[arg(long, value_parser = one_of::<Phase>(&Phase::ALL.map(Phase::name)))]
    phase: Option<Phase>,
    /// The machine's name, its id or the start of it
    #[arg(long)]
    machine: Option<String>,
    /// At most this many rows [default: 200, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Keep it live; with --json, print the list again at each change
    #[arg(long)]
    watch: bool,
}

/// Wait until rows reach a state
///
/// A row also ends the wait when one of its subagents ends.
#[derive(Args)]
pub(crate) struct Wait {
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    #[arg(long = "for", value_name = "STATE", default_value = "idle")]
    #[arg(value_parser = one_of::<Activity>(&["idle", "active", "awaiting-input", "terminal"]))]
    state: Activity,
    /// One of the rows is enough
    #[arg(long)]
    any: bool,
    /// Fail after this long
    #[arg(long, value_parser = duration::parse)]
    timeout: Option<Duration>,
}

impl List {
    pub(super) fn run(mut self, cli: &mut Invocation) -> Result<()> {
        self.machine = cli.optional_id(Family::Device, self.machine)?;
        let json = cli.json;
        if !self.watch {
            return write_line(&self.draw(cli.client()?, json, None)?.0);
        }
        let is_screen = !json && io::stdout().is_terminal();
        let matters = |event: &Event| [KIND, "status", "device"].contains(&&*event.kind);
        let (mut shown, mut until_change) = (String::new(), None);
        loop {
            let redraw = |client: &mut Client| {
                let drawn = self.draw(client, json, screen_lines().filter(|_| is_screen))?;
                Ok((drawn.0 != shown).then_some(drawn))
            };
            let patience = until_change.take().unwrap_or(AGE_TICK).min(AGE_TICK);
            if let Some((board, next)) = cli.client()?.wait_for(Some(patience), matters, redraw)? {
                cli.client()?.release();
                write_line(&if is_screen { format!("{CLEAR}{board}") } else { board.clone() })?;
                (shown, until_change) = (board, next);
                sleep(FRAME);
            }
        }
    }

    /// The board, and how long it is until time alone changes it.
    fn draw(
        &self,
        client: &mut Client,
        json: bool,
        lines: Option<usize>,
    ) -> Result<(String, Option<Duration>)> {
        check_processes(client)?;
        // The heading, the footer and the cursor take a line each.
        let fitting = lines.map(|lines| lines.saturating_sub(3).max(1));
        let limit = self.limit.or(fitting).or((!json).then_some(TABLE_ROWS));
        let (all, phase, machine) = (self.all, self.phase, self.machine.clone());
        let mut rows = client.run(work::List {
            all,
            phase,
            machine,
            limit: limit.map(|limit| limit.saturating_add(1)),
            settled: None,
        })?;
        let has_more = limit.is_some_and(|limit| rows.len() > limit);
        rows.truncate(limit.unwrap_or(usize::MAX));
        let next = rows.iter().filter_map(|row| row.upcoming.first()).map(|upcoming| upcoming.at).min();
        let board = match (json, rows.is_empty(), has_more) {
            (true, ..) => serde_json::to_string(&rows)?,
            (_, true, false) => {
                "No rows. `belfry hooks install` or `belfry run -- COMMAND` makes some.".into()
            }
            (_, _, false) => draw::board(&rows),
            (_, _, true) => draw::board(&rows) + "\nThere are more; use --limit, --phase or --machine.",
        };
        Ok((board, next.map(|at| at.duration_since(Timestamp::now()).unsigned_abs())))
    }
}

impl Wait {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let ids = cli.whole_ids(Family::Row, self.ids.clone())?;
        let first = ids.into_iter().map(|id| cli.run(work::Show { id })).collect::<Result<Vec<_>>>()?;
        // A row that has got there counts from then on, though it may move on while another is awaited.
        let mut arrived: Vec<Option<Row>> =
            first.iter().map(|row| self.is_met(row, row).then(|| row.clone())).collect();
        let check = |client: &mut Client| {
            check_processes(client)?;
            for (began, arrived) in first.iter().zip(&mut arrived).filter(|(_, arrived)| arrived.is_none()) {
                *arrived = match client.run(work::Show { id: began.id.clone() }) {
                    Ok(row) => self.is_met(began, &row).then_some(row),
                    Err(error) if !is_not_found(&error) => return Err(error),
                    Err(_) if self.accepts(Activity::Terminal) => {
                        Some(Row { activity: Activity::Terminal, ..began.clone() })
                    }
                    Err(_) => bail!("the row {} was deleted", began.id),
                };
            }
            let rows: Vec<_> = arrived.iter().flatten().cloned().collect();
            Ok((rows.len() >= if self.any { 1 } else { first.len() }).then_some(rows))
        };
        let matters = |event: &Event| first.iter().any(|row| row.id == event.id);
        let Some(rows) = cli.client()?.wait_for(self.timeout, matters, check)? else {
            bail!("timed out; `belfry work list` shows where the rows stand")
        };
        let tell = |row: &Row| {
            let began = first.iter().find(|began| began.id == row.id);
            let news = row
                .child_report
                .as_ref()
                .filter(|_| began.is_some_and(|began| began.child_report != row.child_report));
            draw::line(row) + &news.map(draw::child_report).unwrap_or_default()
        };
        cli.print(&rows, |rows| rows.iter().map(tell).collect::<Vec<_>>().join("\n"))
    }

    fn is_met(&self, began: &Row, row: &Row) -> bool {
        // A report that goes with its deleted child is no news.
        self.accepts(row.activity) || (row.child_report.is_some() && row.child_report != began.child_report)
    }

    fn accepts(&self, activity: Activity) -> bool {
        activity == self.state || (self.state, activity) == (Activity::Idle, Activity::Terminal)
    }
}

fn screen_lines() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some(size.ws_row.into()).filter(|&lines| lines > 0)
}

/// More than anyone reads, and few enough to stay quick however many rows there are.
const TABLE_ROWS: usize = 200;
/// How often the ages are redrawn when nothing changes.
const AGE_TICK: Duration = Duration::from_secs(10);
/// A burst of changes is drawn at most this often.
const FRAME: Duration = Duration::from_millis(50);
const CLEAR: &str = "\x1b[H\x1b[J";
