//! Running a relay, and choosing one.

mod config;
mod embedded;
mod operate;
mod serve;

use std::path::PathBuf;

use anyhow::Result;
use belfry_node::actions::{account, status};
use clap::Subcommand;

pub(crate) use self::{config::Flags, embedded::embed};
use self::{config::Which, operate::Accounts};
use crate::invocation::Invocation;

/// Run a relay, or move the account to one
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Relay {
    /// Run a relay and push service for many accounts
    ///
    /// It prints the sign-up link, which `belfry up --relay` and `belfry relay use` take.
    Serve(Flags),
    /// Move the account to another relay, or point this machine at where it has moved
    ///
    /// The other devices follow by themselves if the former relay still answers.
    Use {
        /// The sign-up link that `belfry relay serve` printed
        link: String,
    },
    /// Show a relay's sign-up link
    Link {
        /// Replace it first. The old one stops working at once, and existing accounts stay
        #[arg(long)]
        rotate: bool,
        #[command(flatten)]
        relay: Which,
    },
    #[command(subcommand)]
    Accounts(Accounts),
    /// Copy a relay's keys and SQLite database to a new folder, while it runs
    Backup {
        folder: PathBuf,
        #[command(flatten)]
        relay: Which,
    },
    /// Put a backup's database in a stopped relay's folder
    ///
    /// Devices that were removed since the backup stay out.
    Restore {
        /// The folder that `belfry relay backup` made
        folder: PathBuf,
        #[command(flatten)]
        relay: Which,
    },
}

impl Relay {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::Serve(flags) => serve::serve(cli, &flags),
            Self::Use { link } => move_account(cli, link),
            Self::Link { rotate, relay } => operate::link(cli, relay, rotate),
            Self::Accounts(command) => command.run(cli),
            Self::Backup { folder, relay } => operate::back_up(cli, relay, &folder),
            Self::Restore { folder, relay } => operate::restore(cli, relay, &folder),
        }
    }
}

fn move_account(cli: &mut Invocation, link: String) -> Result<()> {
    let node = cli.client()?.online()?;
    // The former relay may hold the only copy of a sleeping machine's writes, but it may also be gone.
    let _ = node.run(status::SyncWait { timeout_ms: Some(DRAIN_MS) });
    node.run(account::UseRelay { link })?;
    node.run(status::SyncWait { timeout_ms: Some(u32::MAX) })?;
    let status = node.run(status::Show {})?;
    cli.print(&status, |status| format!("The account now lives at {}.", status.relay.join(" and ")))
}

const DRAIN_MS: u32 = 3000;
