use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail, ensure};
use belfry_domain::text;
use belfry_node::{
    Home,
    actions::{account, devices, status},
    serve::Spool,
};
use clap::Args;

use super::hooks::Installation;
use crate::{
    client::{Claim, chat_id, claim},
    invocation::{Invocation, note},
    machine::service::Service,
};

/// Remove the hooks and the service, leaving the agents' settings as they were
#[derive(Args)]
pub(crate) struct Uninstall {
    /// Also leave the account, and delete this machine's data and secrets
    #[arg(long)]
    purge: bool,
    /// Purge even changes that have not reached the relay, which are then lost
    #[arg(long, requires = "purge")]
    discard_unsent: bool,
}

impl Uninstall {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let home = Home::from_environment()?;
        let folder = home.path().display();
        if self.purge {
            ensure_free_to_go(cli)?;
            self.hand_over(cli)?;
            cli.confirm(&format!(
                "Remove Belfry, leave the account, and delete the data and secrets in {folder}?"
            ))?;
        } else {
            cli.confirm("Remove Belfry's hooks and service from this machine?")?;
        }
        cli.disconnect();

        // One failure does not hold up the rest, but it keeps the data, in which the hooks' backups are.
        let mut outcomes: Vec<_> = Installation::all(&home)?.iter().map(Installation::uninstall).collect();
        outcomes.push(Service::of(home.path()).and_then(|service| service.uninstall()).map(drop));
        let errors: Vec<_> =
            outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        ensure!(errors.is_empty(), errors.join("\n"));
        if !self.purge {
            return cli.done(&format!(
                "The hooks and the service are removed. Your data is still in {folder}; `belfry uninstall --purge` deletes it."
            ));
        }
        drop(take(&home)?);
        // Hooks may have written since the first time.
        if !self.discard_unsent {
            self.hand_over(cli)?;
        }
        leave(cli);
        cli.disconnect();
        let _lock = take(&home)?;
        purge(home.path()).with_context(|| format!("cannot delete the data in {folder}"))?;
        cli.done(
            "The hooks, the service and this machine's data are removed. Only the program itself is left.",
        )
    }

    /// Sends the relay what it lacks. Whatever cannot be sent is named, and needs the flag.
    fn hand_over(&self, cli: &mut Invocation) -> Result<()> {
        let Err(error) = send_the_rest(cli) else { return Ok(()) };
        ensure!(
            self.discard_unsent,
            "{error:#}\nThe data is kept. To delete it all the same, add --discard-unsent."
        );
        note(&format!("{error:#}"));
        Ok(())
    }
}

fn send_the_rest(cli: &mut Invocation) -> Result<()> {
    let is_shared =
        is_shared(cli).context("cannot tell whether this machine has changes that the others lack")?;
    if !is_shared || cli.run(status::Unsent {})?.is_empty() {
        return Ok(());
    }
    let Err(cause) = cli.client()?.online()?.run(status::SyncWait { timeout_ms: Some(RELAY_WAIT_MS) }) else {
        return Ok(());
    };
    let unsent = cli.run(status::Unsent {})?;
    ensure!(
        unsent.is_empty(),
        "these have changes that only this machine holds ({cause:#}):\n{}",
        describe(&unsent)
    );
    Ok(())
}

/// Whether the account has a relay that will outlast this machine.
fn is_shared(cli: &mut Invocation) -> Result<bool> {
    let is_host = cli.run(devices::List {})?.iter().any(|device| device.this_machine && device.hosts_relay);
    Ok(!is_host && !cli.run(status::Show {})?.relay.is_empty())
}

/// A line for each kind, with its first ids.
fn describe(unsent: &[status::UnsentThing]) -> String {
    let line = |things: &[status::UnsentThing]| {
        let ids: Vec<_> = things.iter().take(NAMED).map(|thing| text::one_line(&thing.id)).collect();
        let more =
            if things.len() > NAMED { format!(" and {} more", things.len() - NAMED) } else { String::new() };
        format!("  {}: {}{more}", text::one_line(&things[0].kind), ids.join(", "))
    };
    unsent.chunk_by(|left, right| left.kind == right.kind).map(line).collect::<Vec<_>>().join("\n")
}

/// A home whose database cannot be read may still be purged.
fn ensure_free_to_go(cli: &mut Invocation) -> Result<()> {
    ensure!(
        chat_id().is_none(),
        "purging is a person's decision; ask the user to do it in a terminal of their own"
    );
    let devices = cli.run(devices::List {}).unwrap_or_default();
    let is_host = devices.iter().any(|device| device.this_machine && device.hosts_relay);
    ensure!(
        !is_host || devices.iter().all(|device| device.this_machine || device.kind != "machine"),
        "this machine runs the relay that the account's other machines use; move the account with \
         `belfry relay use LINK`, or remove them, first"
    );
    Ok(())
}

fn take(home: &Home) -> Result<belfry_node::HomeLock> {
    match claim(home)? {
        Claim::Ours(lock) => Ok(lock),
        Claim::Node(_) => {
            bail!("the data is kept, since `belfry up` is still running; stop it and run this again")
        }
    }
}

/// Has the account forget this machine.
fn leave(cli: &mut Invocation) {
    let mut attempt = || {
        if is_shared(cli)? && !cli.run(status::Show {})?.removed {
            cli.client()?.online()?.run(account::Leave::default())?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = attempt() {
        note(&format!(
            "the account was not told ({error:#}); run `belfry devices remove` on another machine"
        ));
    }
}

/// Deletes only what Belfry made, since `BELFRY_HOME` may name a folder that holds other things.
fn purge(home: &Path) -> std::io::Result<()> {
    for path in OWN.iter().map(|name| home.join(name)) {
        let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    if fs::remove_dir(home).is_err() {
        note(&format!("{} is kept, since it holds files that are not Belfry's", home.display()));
    }
    Ok(())
}

/// Everything that Belfry keeps in a home.
const OWN: &[&str] = &[
    "belfry.db",
    "belfry.db-wal",
    "belfry.db-shm",
    "storage.key",
    "relay",
    "relay.json",
    "logs",
    Spool::NAME,
    "hooks",
    "backups",
    "linked-files.lock",
    "ui.html",
    "node.sock",
    "lock",
];
/// Ids that are shown of each kind.
const NAMED: usize = 10;
const RELAY_WAIT_MS: u32 = 10_000;
