use std::time::Duration;

use anyhow::{Result, ensure};
use belfry_domain::{
    ids::Family,
    notifications::{Event, delivery::State},
};
use belfry_node::actions::{
    push::{self, Added, LogEntry, Ringer, RouteSummary},
    status,
};
use clap::{Subcommand, ValueEnum};

use super::notifications::named;
use crate::{client::Client, duration::ago, invocation::Invocation, table::table};

/// Set up, test and inspect the pushes to your phones
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Push {
    /// Send a push along the real path, and show the provider's answer
    Test {
        /// A phone's or route's name, its id or the start of it (all of them unless given)
        device: Option<String>,
    },
    /// Show the latest pushes and what became of each
    Log {
        /// At most this many
        #[arg(long, default_value_t = 100)]
        limit: usize,
    },
    /// List the phones and other routes that get pushes
    List,
    /// Ring a phone through the Bark or ntfy app, with no domain and no Apple account
    Add {
        #[arg(value_parser = named::<Ringer>, value_name = "bark|ntfy")]
        service: Ringer,
        /// The address that the Bark app shows, or that of an ntfy topic
        url: String,
        /// What to call it
        #[arg(long)]
        name: Option<String>,
        /// The encryption key that the Bark app already has
        #[arg(long)]
        key: Option<String>,
    },
    /// Stop pushing along a route
    Remove {
        /// The route's name, its id or the start of it
        id: String,
    },
    /// Send one phone an event, or spare it one, whatever the settings say for the rest
    Set {
        /// The route's name, its id or the start of it
        id: String,
        /// Such as missionComplete
        #[arg(value_parser = named::<Event>)]
        event: Event,
        choice: Choice,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Choice {
    On,
    Off,
    Default,
}

impl Push {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::Test { device } => {
                let device = cli.optional_id(Family::Route, device)?;
                let entries = test(cli.client()?, device)?;
                cli.print(&entries, |entries| entries.iter().map(verdict).collect::<Vec<_>>().join("\n"))?;
                ensure!(
                    entries.iter().all(was_taken),
                    "not every test push was accepted; `belfry push log` has the reasons"
                );
                Ok(())
            }
            Self::Log { limit } => {
                let entries = cli.run(push::Log { limit: Some(limit) })?;
                cli.print(&entries, |entries| match entries.is_empty() {
                    true => "Nothing has been pushed yet; `belfry push list` shows where pushes go.".into(),
                    false => table(["WHEN", "TO", "TITLE", "STATE", "REASON"], entries.iter().map(log_row)),
                })
            }
            Self::List => {
                let routes = cli.run(push::Routes {})?;
                let headings = ["NAME", "ID", "SERVICE", "REGISTERED", "LAST RECEIVED", "NOTES"];
                cli.print(&routes, |routes| match routes.is_empty() {
                    true => "No phone gets pushes; run `belfry pair phone`, or `belfry push add`.".into(),
                    false => table(headings, routes.iter().map(route_row)),
                })
            }
            Self::Add { service, url, name, key } => {
                let app_has_key = key.is_some();
                let added = cli.run(push::Add { service, url, name, key })?;
                cli.print(&added, |added| instructions(added, app_has_key))
            }
            Self::Remove { id } => {
                let id = cli.whole_id(Family::Route, id)?;
                let route = cli.run(push::Remove { id })?;
                cli.print(&route, |route| format!("{} gets no more pushes.", route.name))
            }
            Self::Set { id, event, choice } => {
                let id = cli.whole_id(Family::Route, id)?;
                let pushed = (choice != Choice::Default).then_some(choice == Choice::On);
                let route = cli.run(push::Except { id, event, pushed })?;
                cli.print(&route, |route| match pushed {
                    Some(true) => format!("{} gets {}.", route.name, event.name()),
                    Some(false) => format!("{} does not get {}.", route.name, event.name()),
                    None => format!("{} follows the settings for {}.", route.name, event.name()),
                })
            }
        }
    }
}

/// Sends test pushes, and returns each as it stands once the provider has answered or the wait is over.
pub(crate) fn test(client: &mut Client, device: Option<String>) -> Result<Vec<LogEntry>> {
    // A phone may have registered through another machine, and a test that cannot go now should not go later.
    client.online()?.run(status::SyncWait { timeout_ms: Some(RELAY_WAIT_MS) })?;
    let mut entries = client.run(push::Test { device })?;
    let answered = |client: &mut Client| {
        for latest in client.run(push::Log { limit: None })? {
            entries
                .iter_mut()
                .filter(|entry| entry.key == latest.key)
                .for_each(|entry| *entry = latest.clone());
        }
        Ok(entries.iter().all(|entry| entry.state != State::Queued).then_some(()))
    };
    client.wait_for(Some(PROVIDER_WAIT), |event| event.kind == "push", answered)?;
    Ok(entries)
}

pub(crate) fn was_taken(entry: &LogEntry) -> bool {
    matches!(entry.state, State::Accepted | State::Received)
}

pub(crate) fn verdict(entry: &LogEntry) -> String {
    let (route, reason) = (&entry.route, entry.reason.as_deref().unwrap_or_default());
    match entry.state {
        State::Received => format!("{route}: received by the phone."),
        State::Accepted => format!("{route}: accepted by the push service. It should ring now."),
        State::Queued => format!("{route}: the relay has not reported on it yet."),
        State::Retrying => format!("{route}: {reason}. The relay will try again."),
        _ => format!("{route}: {reason}."),
    }
}

fn instructions(Added { route, key }: &Added, app_has_key: bool) -> String {
    let encryption = key.as_ref().filter(|_| !app_has_key).map(|key| {
        format!(
            "In the Bark app, open Push Encryption and enter:\n  Algorithm  AES{}\n  Mode       CBC\n  \
             Padding    pkcs7\n  Key        {key}\n  IV         any 16 characters\n",
            key.len() * 8
        )
    });
    format!("Added {}.\n{}Try it with `belfry push test`.", route.name, encryption.unwrap_or_default())
}

fn log_row(entry: &LogEntry) -> [String; 5] {
    let (state, reason) =
        (format!("{:?}", entry.state).to_lowercase(), entry.reason.clone().unwrap_or_default());
    [ago(Some(entry.at)), entry.route.clone(), entry.title.clone(), state, reason]
}

fn route_row(route: &RouteSummary) -> [String; 6] {
    let exceptions =
        route.exceptions.iter().map(|(event, &on)| format!("{event} {}", if on { "on" } else { "off" }));
    [
        route.name.clone(),
        route.id.chars().take(8).collect(),
        route.service.clone().unwrap_or_default(),
        route.registered_at.map(|time| time.strftime("%F").to_string()).unwrap_or_default(),
        route.last_received_at.map(|time| ago(Some(time))).unwrap_or_default(),
        route.problem.iter().cloned().chain(exceptions).collect::<Vec<_>>().join("; "),
    ]
}

const RELAY_WAIT_MS: u32 = 15_000;
/// Well past the relay's deadline for one attempt.
const PROVIDER_WAIT: Duration = Duration::from_secs(30);
