mod input;
mod request;

use std::io::{IsTerminal, stdout};

use anyhow::Result;
use belfry_domain::ids::Family;
use belfry_node::actions::{
    secrets::{self, Plaintext, Pulled, SecretInfo, SecretState},
    status,
};
use clap::{ArgGroup, Args, Subcommand};

use self::input::Input;
use super::project;
use crate::{
    duration::ago,
    invocation::{Invocation, note, write_bytes},
    table::table,
};

/// Keep API keys and other secrets, and share them with your machines
///
/// Inside a git checkout a secret belongs to that project. Elsewhere, or with --account, it belongs to the account.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Secrets {
    /// List the secrets, never their values
    List {
        /// Other projects' too, and those that only other machines have
        #[arg(long)]
        all: bool,
    },
    /// Print a secret's value
    Get(Named),
    /// Store a secret; if it is shared, the new value follows
    Set {
        #[command(flatten)]
        secret: Named,
        #[command(flatten)]
        input: Input,
    },
    /// Delete a secret here, and wherever it is shared
    Delete(Named),
    /// Seal a secret to other machines, which can then pull it
    #[command(group = ArgGroup::new("machines").required(true))]
    Share {
        #[command(flatten)]
        secret: Named,
        /// A machine's name or id; may be repeated
        #[arg(long, group = "machines", value_name = "MACHINE")]
        to: Vec<String>,
        /// Every machine that is in the account now
        #[arg(long, group = "machines")]
        all: bool,
    },
    /// Take the secrets that have been shared with this machine
    Pull {
        /// Only this one
        name: Option<String>,
        /// Other projects' too
        #[arg(long)]
        all: bool,
        /// Take a shared secret even in place of this machine's own of the same name
        #[arg(long)]
        replace: bool,
    },
    Request(request::Request),
    /// List the requests that wait for an answer
    Requests,
    Answer(request::Answer),
}

#[derive(Args)]
pub(crate) struct Named {
    /// A variable name, such as STRIPE_API_KEY
    name: String,
    /// The account's secret, even inside a checkout
    #[arg(long)]
    account: bool,
    /// This project's secret, by the scope that `list --all` shows
    #[arg(long, conflicts_with = "account", value_name = "PROJECT")]
    project: Option<String>,
}

impl Secrets {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::List { all } => {
                let project = project::current(cli)?;
                let found = cli.run(secrets::List { project, all })?;
                cli.print(&found, |found| match found.is_empty() {
                    true => "No secrets here. Store one with `belfry secrets set NAME`.".into(),
                    false => table(["NAME", "SCOPE", "STATE", "MACHINES", "CHANGED"], found.iter().map(row)),
                })
            }
            Self::Get(secret) => {
                let project = secret.project(cli)?;
                let found = cli.run(secrets::Get { project, name: secret.name })?;
                for other in &found.also_under {
                    note(&format!(
                        "this project has another {}; `--project {other}` names that one",
                        found.name
                    ));
                }
                if cli.json {
                    return cli.print(&found, |_| String::new());
                }
                let value = found.plaintext.into_value()?;
                match stdout().is_terminal() {
                    true => cli.done(&String::from_utf8_lossy(value.expose())),
                    false => write_bytes(&[value.expose()]),
                }
            }
            Self::Set { secret, input } => {
                let name = belfry_domain::secrets::Name::new(&secret.name)?;
                let plaintext = Plaintext::new(&input.read(name.as_str())?);
                let project = secret.project(cli)?;
                let saved = cli.run(secrets::Set { project, name: secret.name, plaintext })?;
                cli.print(&saved, |saved| {
                    format!("Saved {}, on {}.", label(saved), saved.machines.join(", "))
                })
            }
            Self::Delete(secret) => {
                let project = secret.project(cli)?;
                cli.run(secrets::Delete { project: project.clone(), name: secret.name.clone() })?;
                let left = cli.run(secrets::List { project, all: false })?;
                for other in left.iter().filter(|other| other.name == secret.name && other.project.is_some())
                {
                    note(&format!("this project still has {}", label(other)));
                }
                cli.done(&format!("Deleted {}.", secret.name))
            }
            Self::Share { secret, to, all } => {
                let to = cli.whole_ids(Family::Device, to)?;
                let project = secret.project(cli)?;
                let shared = cli.run(secrets::Share { project, name: secret.name, to, all })?;
                cli.print(&shared, |shared| {
                    let machines = shared.machines.join(", ");
                    format!(
                        "{} is now for {machines}. Run `belfry secrets pull` where it is new.",
                        label(shared)
                    )
                })
            }
            Self::Pull { name, all, replace } => {
                catch_up(cli)?;
                let project = project::current(cli)?;
                let outcome = cli.run(secrets::Pull { name, project, all, replace })?;
                cli.print(&outcome, describe_pull)
            }
            Self::Request(request) => request.run(cli),
            Self::Requests => request::list(cli),
            Self::Answer(answer) => answer.run(cli),
        }
    }
}

impl Named {
    fn project(&self, cli: &mut Invocation) -> Result<Option<String>> {
        if self.account || self.project.is_some() { Ok(self.project.clone()) } else { project::current(cli) }
    }
}

/// A secret's name with its scope.
pub(crate) fn label(secret: &SecretInfo) -> String {
    format!("{} ({})", secret.name, scope(&secret.project))
}

/// A share made a moment ago may still be at the relay. With no network, what has arrived is pulled.
fn catch_up(cli: &mut Invocation) -> Result<()> {
    let (status, node) = (cli.run(status::Show {})?, cli.client()?);
    if !status.relay.is_empty() && (status.connected || !node.node_is_running()?) {
        let _ = node.online().and_then(|node| node.run(status::SyncWait { timeout_ms: Some(CATCH_UP_MS) }));
    }
    Ok(())
}

fn scope(project: &Option<String>) -> String {
    project.clone().unwrap_or_else(|| "account".into())
}

fn row(secret: &SecretInfo) -> [String; 5] {
    let state = match secret.state {
        SecretState::Private => "private",
        SecretState::Shared => "shared",
        SecretState::Offered => "ready to pull",
        SecretState::Elsewhere => "elsewhere",
    };
    [
        secret.name.clone(),
        scope(&secret.project),
        state.into(),
        secret.machines.join(", "),
        ago(secret.updated_at),
    ]
}

fn describe_pull(Pulled { pulled, skipped }: &Pulled) -> String {
    let pulled = pulled.iter().map(|secret| format!("Pulled {}.", label(secret)));
    let skipped = skipped.iter().map(|secret| {
        format!("Kept this machine's own {}; `--replace` takes the shared one instead.", label(secret))
    });
    let lines: Vec<_> = pulled.chain(skipped).collect();
    if lines.is_empty() {
        "Nothing new to pull here; `--all` looks in other projects too.".into()
    } else {
        lines.join("\n")
    }
}

const CATCH_UP_MS: u32 = 3000;
