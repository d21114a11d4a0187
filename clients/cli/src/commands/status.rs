use std::time::Duration;

use anyhow::Result;
use belfry_node::{actions::status, engine::Transport};
use clap::{Args, Subcommand};
use serde::Serialize;

use crate::{duration, invocation::Invocation};

/// Show whether this machine is connected and in sync
#[derive(Args)]
pub(crate) struct Status {}

/// Wait for sync
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Sync {
    /// Return once the relay has all of this machine's writes, and this machine has all of the relay's
    Wait {
        /// Fail after this long
        #[arg(long, value_parser = duration::parse, default_value = "30s", value_name = "DURATION")]
        timeout: Duration,
    },
}

#[derive(Serialize)]
struct Report {
    running: bool,
    #[serde(flatten)]
    status: status::Status,
}

impl Status {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let report = Report { status: cli.run(status::Show {})?, running: cli.client()?.node_is_running()? };
        cli.print(&report, describe)
    }
}

impl Sync {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let Self::Wait { timeout } = self;
        let timeout_ms = Some(timeout.as_millis().try_into().unwrap_or(u32::MAX));
        cli.client()?.online()?.run_within(status::SyncWait { timeout_ms }, timeout)?;
        let status = cli.run(status::Show {})?;
        cli.print(&status, |_| "In sync.".into())
    }
}

fn describe(Report { running, status }: &Report) -> String {
    let relay = status.relay.join(" or ");
    let connection = match (status.transport, &status.problem) {
        (Some(Transport::Quic), _) => format!("connected to {relay} over QUIC"),
        (Some(Transport::WebSocket), _) => {
            format!("connected to {relay} over WebSocket, since QUIC did not get through")
        }
        (None, Some(problem)) => format!("not connected: {problem}"),
        (None, None) if *running => format!("connecting to {relay}"),
        (None, None) => "not connected: the node is stopped; start it with `belfry up`".into(),
    };
    let mut lines = vec![
        format!("Machine    {} ({})", status.name, status.device_id),
        format!("Relay      {connection}"),
        format!("Last sync  {}", duration::ago(status.last_sync_at)),
        format!("Pending    {}", status.pending),
        format!("Digest     {}", status.digest),
        format!("Socket     {}", status.socket),
    ];
    if let Some(skew) = status.clock_skew_seconds.filter(|skew| skew.abs() > NOTABLE_SKEW_SECONDS) {
        let direction = if skew > 0 { "ahead of" } else { "behind" };
        lines.push(format!(
            "Warning    this clock is {} minutes {direction} the relay's; sync goes on",
            skew.abs() / 60
        ));
    }
    lines
        .extend(status.no_room.iter().chain(&status.warnings).map(|warning| format!("Warning    {warning}")));
    lines.join("\n")
}

pub(super) const NOTABLE_SKEW_SECONDS: i64 = 120;
