use std::{
    io::{self, Read},
    time::Duration,
};

use anyhow::{Context, Result};
use belfry_agents::Agent;
use belfry_domain::{
    ids::Family,
    usage::{Graph, Share, Usd},
};
use belfry_node::actions::usage::{self, Budget, UsageSummary};
use clap::{Subcommand, ValueEnum};

use crate::{
    client::chat_id,
    invocation::{Invocation, write_bytes},
    table::table,
};

/// Record and show what your agents cost, across all machines
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Usage {
    /// Add a cost to the ledger
    Record {
        /// In dollars, such as 0.42
        #[arg(allow_negative_numbers = true)]
        usd: String,
        /// Who is paid, such as anthropic
        #[arg(long)]
        provider: Option<String>,
        /// What the agent was doing, such as chat, worker or automation
        #[arg(long)]
        role: Option<String>,
        /// The lane, if not the row's
        #[arg(long)]
        lane: Option<String>,
        /// The Work row that spent it, if not the calling agent's
        #[arg(long, value_name = "ROW")]
        id: Option<String>,
        /// Take USD as this report's total so far, so that a repeat adds nothing
        #[arg(long, value_name = "KEY")]
        report: Option<String>,
    },
    /// Show this month's spending against the cap
    Show {
        /// Show the last 30 days, 12 weeks or 12 months instead
        #[arg(long, value_name = "PERIOD")]
        by: Option<Period>,
    },
    /// Record the cost in an agent's status line input or event. It never fails.
    #[command(hide = true)]
    Report {
        agent: String,
        /// Copy the input to the output, for the user's own status line
        #[arg(long)]
        pass: bool,
    },
}

/// In the order of the graphs.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Period {
    Day,
    Week,
    Month,
}

impl Usage {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::Record { usd, provider, role, lane, id, report } => {
                let (usd, id) = (usd.parse()?, cli.optional_id(Family::Row, id)?.or_else(chat_id));
                let recorded = cli.run(usage::Record { usd, provider, role, lane, id, report })?;
                cli.print(&recorded, |recorded| {
                    format!("Added {}. {}", recorded.added_usd, standing(&recorded.budget))
                })
            }
            Self::Show { by: None } => {
                let summary = cli.run(usage::Show {})?;
                cli.print(&summary, summarise)
            }
            Self::Show { by: Some(period) } => {
                let graphs = cli.run(usage::Graphs {})?.graphs;
                cli.print(&graphs[period as usize], tabulate)
            }
            Self::Report { agent, pass } => {
                let _ = report(cli, &agent, pass);
                Ok(())
            }
        }
    }
}

fn report(cli: &mut Invocation, agent: &str, pass: bool) -> Result<()> {
    std::thread::spawn(|| {
        std::thread::sleep(REPORT_DEADLINE);
        std::process::exit(0);
    });
    let mut input = Vec::new();
    io::stdin().take(REPORT_BYTES).read_to_end(&mut input)?;
    if pass {
        // The user's command may end without reading, and the cost counts all the same.
        let _ = write_bytes(&[&input]);
    }
    let agent = Agent::named(agent).context("no such agent")?;
    let cost = agent.cost(&input).context("no cost")?;
    let report = Some(format!("{}/{}", agent.name(), cost.chat));
    let record = usage::Record {
        usd: cost.total,
        provider: cost.provider,
        id: Some(cost.chat),
        report,
        ..Default::default()
    };
    let Budget { month_usd, monthly_cap_usd, .. } = cli.run(record)?.budget;
    if pass {
        return Ok(());
    }
    cli.done(&format!(
        "{} this chat, {} of {monthly_cap_usd} this month",
        cost.total.to_cents(),
        month_usd.to_cents()
    ))
}

fn standing(budget: &Budget) -> String {
    let Budget { month, month_usd, monthly_cap_usd, time_zone, .. } = budget;
    let standing = format!("{month} ({time_zone}): {month_usd} of {monthly_cap_usd}.");
    budget.refusal.iter().fold(standing, |standing, refusal| format!("{standing}\n{refusal}"))
}

fn summarise(summary: &UsageSummary) -> String {
    if summary.budget.month_usd == Usd::ZERO {
        let advice =
            "Nothing is recorded until you run `belfry hooks install --usage` or `belfry usage record`.";
        return format!("{}\n{advice}", standing(&summary.budget));
    }
    let rows: Vec<_> =
        summary.by_row.iter().map(|row| Share { name: row.title.clone(), usd: row.usd }).collect();
    let parts = [
        ("PROVIDER", &summary.by_provider),
        ("ROLE", &summary.by_role),
        ("LANE", &summary.by_lane),
        ("ROW", &rows),
    ];
    let tables = parts.into_iter().filter(|(_, shares)| !shares.is_empty()).map(|(heading, shares)| {
        format!(
            "\n\n{}",
            table([heading, "COST"], shares.iter().map(|share| [share.name.clone(), share.usd.to_string()]))
        )
    });
    format!("{}\nToday: {}{}", standing(&summary.budget), summary.today_usd, tables.collect::<String>())
}

fn tabulate(graph: &Graph) -> String {
    let rows = graph.periods.iter().map(|period| {
        let parts: Vec<_> =
            period.segments.iter().map(|segment| format!("{} {}", segment.name, segment.usd)).collect();
        [period.label.clone(), period.usd.to_string(), parts.join(", ")]
    });
    table(["FROM", "COST", "OF WHICH"], rows)
}

/// The status line waits for this command. A total that is missed is in the next report.
const REPORT_DEADLINE: Duration = Duration::from_secs(2);
/// A status line's input is a few kilobytes.
const REPORT_BYTES: u64 = 1 << 20;
