use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use belfry_node::{
    actions::{account, status},
    link::{self, LinkError},
};
use belfry_sync_proto::{Code, Link, Refusal, RelayAddress};
use clap::Args;

use super::runtime;
use crate::{client::Client, invocation::Invocation, progress};

/// Join the account that showed this link, and fetch its data
///
/// This machine's rows come along. Its settings fill only the keys that the account has not set. If the
/// connection drops, run it again with the same link.
#[derive(Args)]
pub(crate) struct Join {
    /// The link that `belfry pair machine` showed
    pub(crate) link: String,
    /// What to call this machine (at first, its host name)
    #[arg(long)]
    pub(crate) name: Option<String>,
}

impl Join {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let status = self.join(cli)?;
        let advice = if cli.client()?.node_is_running()? { "" } else { " Run `belfry up` to stay in sync." };
        cli.print(&status, |status| format!("Joined as {}.{advice}", status.name))
    }

    pub(crate) fn join(self, cli: &mut Invocation) -> Result<status::Status> {
        let Link::Pair { relay, code } = parse_link(&self.link)? else {
            bail!(
                "that is a relay's sign-up link; run `belfry up --relay LINK` with it, or get a link from `belfry pair machine`"
            );
        };
        if cli.run(status::Show {})?.removed {
            cli.run(account::Leave::default())?;
        }
        if !cli.run(account::JoinedWith { code: code.to_string() })? {
            enter(cli.client()?, &relay, &code, self.name)?;
        }
        finish_joining(cli)?;
        cli.run(status::Show {})
    }
}

/// Fetches the account's data and hands over this machine's, unless that is done.
pub(super) fn finish_joining(cli: &mut Invocation) -> Result<()> {
    let node = cli.client()?.online()?;
    let mut onlooker = Client::new(node.home().clone());
    let fetched = progress::while_showing(
        || format!("Fetched {} changes", onlooker.run(status::Show {}).map_or(0, |status| status.received)),
        || fetch(node),
    );
    fetched.context("the join is not over; run the same command again to finish it")
}

/// Has the inviter add this machine, and puts it in the account.
fn enter(node: &mut Client, relay: &RelayAddress, code: &Code, name: Option<String>) -> Result<()> {
    let knock = |node: &mut Client| {
        let mut introduction = node.run(account::Candidate {})?.0;
        introduction.name = name.clone().unwrap_or(introduction.name);
        node.release();
        anyhow::Ok(runtime()?.block_on(link::knock(relay, code, &introduction)))
    };
    let mut admission = knock(node)?;
    if matches!(admission, Err(LinkError::Refused(Refusal::FormerMember))) {
        // An earlier join of this machine's was struck off, and no identity is added twice.
        node.run(account::Leave { offline: true })?;
        admission = knock(node)?;
    }
    node.run(admission?)
}

/// Waits for as long as the relay is there and data moves.
fn fetch(node: &mut Client) -> Result<()> {
    let (mut counts, mut moved_at) = ((0, 0), Instant::now());
    loop {
        let Err(error) = node.run(account::Arrive {}) else { return Ok(()) };
        let status = node.run(status::Show {})?;
        if counts != (status.received, status.pending) {
            (counts, moved_at) = ((status.received, status.pending), Instant::now());
        }
        if !status.connected || moved_at.elapsed() > LONGEST_STALL {
            return Err(error);
        }
    }
}

/// A link as people paste it, with the quotes or brackets that were around it.
pub(super) fn parse_link(typed: &str) -> Result<Link> {
    Ok(typed.trim().trim_matches(['\'', '"', '<', '>']).parse()?)
}

/// The largest entry over a slow line.
const LONGEST_STALL: Duration = Duration::from_secs(50);
