use anyhow::Result;
use belfry_domain::{
    ids::Family,
    notifications::Event,
    presence::{self as rules, Presence},
};
use belfry_node::actions::{
    notifications::{self, Entry, Selection},
    presence::{self, Whereabouts},
};
use clap::{Args, Subcommand};
use serde::de::{DeserializeOwned, value};

use crate::{
    duration::ago,
    invocation::{Invocation, tell},
    table::table,
};

/// Send a notification to all your devices
#[derive(Args)]
pub(crate) struct Notify {
    title: String,
    /// More text, under the title
    #[arg(long, allow_hyphen_values = true)]
    body: Option<String>,
    /// Which row of the notification settings applies
    #[arg(long, value_parser = named::<Event>, default_value = "message")]
    event: Event,
    /// A web address to open
    #[arg(long)]
    url: Option<String>,
    /// Sending one id again changes nothing
    #[arg(long)]
    id: Option<String>,
}

/// Read the inbox that all your devices share
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Notifications {
    /// List notifications, newest first
    List {
        /// With the dismissed ones
        #[arg(long)]
        all: bool,
        /// At most this many
        #[arg(long)]
        limit: Option<usize>,
    },
    /// Mark notifications as read, and cancel their pushes that have not gone
    Read(Which),
    /// Take notifications out of the inbox
    Dismiss(Which),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Which {
    /// Ids, or the starts of generated ones
    id: Vec<String>,
    /// Every notification
    #[arg(long)]
    all: bool,
}

/// Say whether you are away from your machines, or show what Belfry thinks
#[derive(Args)]
pub(crate) struct Away {
    /// `on` pushes at once, `off` always holds a push briefly, and `auto` follows your typing and your screen
    #[arg(value_parser = named::<rules::Away>, value_name = "on|off|auto")]
    mode: Option<rules::Away>,
}

impl Notify {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let Self { title, body, event, url, id } = self;
        let project = super::project::current(cli)?;
        let entry = cli.run(notifications::Send { id, title, body, event: Some(event), url, project })?;
        if !cli.client()?.node_is_running()? {
            tell("note", "the node is stopped, so nothing rings until `belfry up` runs");
        }
        cli.print(&entry, |entry| format!("Added {} to the inbox.", entry.id))
    }
}

impl Notifications {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::List { all, limit } => {
                let entries = cli.run(notifications::List { all, limit })?;
                cli.print(&entries, |entries| match entries.is_empty() {
                    true => "The inbox is empty.".into(),
                    false => table(["", "ID", "WHEN", "MACHINE", "EVENT", "TEXT"], entries.iter().map(row)),
                })
            }
            Self::Read(which) => {
                let selection = which.select(cli)?;
                let marked = cli.run(notifications::Read { selection })?;
                cli.print(&marked, |marked| format!("Marked {} as read.", marked.changed))
            }
            Self::Dismiss(which) => {
                let selection = which.select(cli)?;
                let marked = cli.run(notifications::Dismiss { selection })?;
                cli.print(&marked, |marked| format!("Dismissed {}.", marked.changed))
            }
        }
    }
}

impl Which {
    fn select(self, cli: &mut Invocation) -> Result<Selection> {
        Ok(Selection { ids: cli.whole_ids(Family::Notification, self.id)?, all: self.all })
    }
}

impl Away {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let whereabouts = match self.mode {
            Some(away) => cli.run(presence::Set { away })?,
            None => cli.run(presence::Show {})?,
        };
        cli.print(&whereabouts, |whereabouts| describe(whereabouts).into())
    }
}

/// For clap: a variant of `T` by its name in JSON. The error lists them all.
pub(super) fn named<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(value::StrDeserializer::new(name))
}

fn row(entry: &Entry) -> [String; 6] {
    let mark = if entry.dismissed {
        "x"
    } else if entry.read {
        ""
    } else {
        "*"
    };
    let text = [&*entry.title, &entry.body].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>();
    let (id, machine, label) = (entry.id.clone(), entry.machine.clone(), entry.label.clone());
    [mark.into(), id, ago(Some(entry.created_at)), machine, label, text.join(": ")]
}

fn describe(Whereabouts { away, state }: &Whereabouts) -> &'static str {
    match (away, state) {
        (rules::Away::On, _) => "You are away until `belfry away auto`. Pushes go at once.",
        (rules::Away::Off, _) => {
            "You are present until `belfry away auto`. Pushes wait a little for an answer here."
        }
        (_, Presence::Present) => "You have just used a machine, so pushes wait a little for an answer here.",
        (_, Presence::Away) => "The screen that you last used is locked or idle. Pushes go at once.",
        (_, Presence::Unknown) => "You have not used a machine in the last two minutes. Pushes go at once.",
    }
}
