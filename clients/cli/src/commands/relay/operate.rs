//! The operator's commands. They work on the relay's database, whether or not it is running.

use std::path::Path;

use anyhow::{Result, bail};
use belfry_relay::{AccountSummary, Config, Store};
use belfry_sync_proto::{AccountId, Link};
use bytesize::ByteSize;
use clap::Subcommand;
use jiff::Timestamp;
use serde::Serialize;

use super::config::Which;
use crate::{commands::runtime, duration::ago, invocation::Invocation, table::table};

/// List, remove and set quotas for a relay's accounts
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Accounts {
    /// List the accounts, with their devices and storage
    List(Which),
    /// Delete an account from the relay for good; its machines keep their data
    Remove {
        /// The account's id, or a unique prefix of it
        id: String,
        #[command(flatten)]
        relay: Which,
    },
    /// Set how much an account may store
    Quota {
        /// The account's id, or a unique prefix of it
        id: String,
        /// A size such as 500MiB or 2GiB, or `default`
        #[arg(value_parser = quota)]
        size: Quota,
        #[command(flatten)]
        relay: Which,
    },
}

#[derive(Clone)]
pub(crate) struct Quota(Option<u64>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Account {
    id: AccountId,
    created_at: Option<Timestamp>,
    last_seen_at: Option<Timestamp>,
    devices: usize,
    online: usize,
    bytes: u64,
    quota_bytes: u64,
    moved: bool,
}

impl Accounts {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        runtime()?.block_on(async {
            match self {
                Self::List(relay) => list(cli, &relay.config()?).await,
                Self::Remove { id, relay } => {
                    let (store, account) = find(relay, &id).await?;
                    cli.confirm(&format!("Delete account {account} from this relay, for good?"))?;
                    store.delete_account(account).await?;
                    cli.done(&format!("Deleted account {account}."))
                }
                Self::Quota { id, size, relay } => {
                    let (store, account) = find(relay, &id).await?;
                    store.set_quota(account, size.0).await?;
                    let size =
                        size.0.map_or("the relay's default".into(), |bytes| ByteSize(bytes).to_string());
                    cli.done(&format!("Account {account} may store {size}."))
                }
            }
        })
    }
}

pub(super) fn link(cli: &Invocation, relay: Which, rotate: bool) -> Result<()> {
    let config = relay.config()?;
    let link = match rotate {
        true => runtime()?.block_on(belfry_relay::rotate_signup(&config))?,
        false => runtime()?.block_on(belfry_relay::signup_link(&config))?,
    };
    print_link(cli, &link)
}

pub(super) fn back_up(cli: &Invocation, relay: Which, folder: &Path) -> Result<()> {
    runtime()?.block_on(belfry_relay::back_up(&relay.config()?, folder))?;
    let folder = folder.display();
    cli.done(&format!("Backed up to {folder}. To restore it, stop the relay and run `belfry relay restore`."))
}

pub(super) fn restore(cli: &mut Invocation, relay: Which, folder: &Path) -> Result<()> {
    let config = relay.config()?;
    cli.confirm(&format!("Replace the database in {} with the backup's?", config.data.display()))?;
    runtime()?.block_on(belfry_relay::restore(&config, folder))?;
    cli.done("Restored. Start the relay, and the machines will bring what it lacks.")
}

pub(super) fn print_link(cli: &Invocation, link: &Link) -> Result<()> {
    cli.print(&serde_json::json!({ "link": link.to_string() }), |_| {
        format!("Whoever has this link can put an account on the relay:\n\n  belfry up --relay '{link}'")
    })
}

async fn list(cli: &Invocation, config: &Config) -> Result<()> {
    let time = |milliseconds| Timestamp::from_millisecond(milliseconds).ok();
    let account = |summary: AccountSummary| Account {
        id: summary.id,
        created_at: time(summary.created_at),
        last_seen_at: summary.last_seen.and_then(time),
        devices: summary.devices,
        online: summary.online,
        bytes: summary.bytes,
        quota_bytes: summary.quota.unwrap_or(config.limits.quota_bytes),
        moved: summary.moved,
    };
    let accounts: Vec<_> =
        belfry_relay::open_store(config).await?.accounts().await?.into_iter().map(account).collect();
    let row = |account: &Account| {
        let seen = match account {
            Account { moved: true, .. } => "moved away".into(),
            Account { online: 0, .. } => ago(account.last_seen_at),
            Account { online, .. } => format!("{online} online"),
        };
        let (stored, quota) =
            (ByteSize(account.bytes).to_string(), ByteSize(account.quota_bytes).to_string());
        [account.id.to_string(), ago(account.created_at), account.devices.to_string(), seen, stored, quota]
    };
    cli.print(&accounts, |accounts| match accounts.is_empty() {
        true => "No accounts yet. `belfry relay link` shows the sign-up link.".into(),
        false => table(["ID", "CREATED", "DEVICES", "SEEN", "STORED", "QUOTA"], accounts.iter().map(row)),
    })
}

async fn find(relay: Which, prefix: &str) -> Result<(Store, AccountId)> {
    let store = belfry_relay::open_store(&relay.config()?).await?;
    let wanted = prefix.trim().to_lowercase();
    let mut accounts = store.accounts().await?;
    accounts.retain(|account| !wanted.is_empty() && account.id.to_string().starts_with(&wanted));
    match &accounts[..] {
        [account] => Ok((store, account.id)),
        [] => bail!("no account's id begins with {prefix:?}; `belfry relay accounts list` shows them"),
        many => bail!("{} accounts' ids begin with {prefix:?}; give more of the id", many.len()),
    }
}

fn quota(typed: &str) -> Result<Quota, &'static str> {
    match typed.trim() {
        "default" => Ok(Quota(None)),
        size => size
            .parse()
            .map(|size: ByteSize| Quota(Some(size.0)))
            .or(Err("give a size such as 500MiB or 2GiB, or `default`")),
    }
}
