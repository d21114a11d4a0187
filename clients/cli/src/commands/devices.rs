use anyhow::Result;
use belfry_domain::ids::Family;
use belfry_node::actions::devices::{self, Device, RemovedDevice};
use clap::Subcommand;
use serde::Serialize;

use crate::{duration::ago, invocation::Invocation, table::table};

/// List, rename and remove the account's devices
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Devices {
    /// List the machines, phones and browsers
    List,
    /// Rename a device
    Rename {
        /// The device's name, its id or the start of it
        id: String,
        name: String,
    },
    /// Remove a device and change the account's keys
    ///
    /// The device keeps what it has, and gets nothing more. What it left waiting is dropped. If the relay cannot
    /// be reached, the node makes the removal once it can.
    Remove {
        /// The device's name, its id or the start of it
        id: String,
    },
}

#[derive(Serialize)]
struct Removal {
    #[serde(flatten)]
    removed: RemovedDevice,
    dropped: Vec<String>,
}

impl Devices {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::List => {
                let devices = cli.run(devices::List {})?;
                cli.print(&devices, |devices| list(devices))
            }
            Self::Rename { id, name } => {
                let id = cli.whole_id(Family::Device, id)?;
                let device = cli.run(devices::Rename { id, name })?;
                cli.print(&device, |device| format!("Renamed to {}.", device.name))
            }
            Self::Remove { id } => {
                let id = cli.whole_id(Family::Device, id)?;
                cli.confirm(&format!("Remove {id} from the account?"))?;
                // Before any node is started for this, since it would run the device's waiting commands.
                let removed = cli.run(devices::Bar { id })?;
                let id = removed.device.id.clone();
                cli.client()?.online()?.run(devices::Remove { id: id.clone() })?;
                let dropped = cli.run(devices::Dropped { id })?;
                cli.print(&Removal { removed, dropped }, describe_removal)
            }
        }
    }
}

pub(super) fn list(devices: &[Device]) -> String {
    table(["NAME", "ID", "KIND", "PLATFORM", "REGISTERED", "SEEN", "LAST PUSH"], devices.iter().map(row))
}

fn describe_removal(Removal { removed: RemovedDevice { device, secrets }, dropped }: &Removal) -> String {
    let mut lines = vec![format!("Removed {}, and changed the account's keys.", device.name)];
    if !dropped.is_empty() {
        lines.push("What it left waiting was dropped:".into());
        lines.extend(dropped.iter().map(|what| format!("  {what}")));
    }
    if !secrets.is_empty() {
        lines.push("It could read these secrets, so rotate each where it was issued:".into());
        lines.extend(secrets.iter().map(|secret| format!("  {}", super::secrets::label(secret))));
    }
    lines.join("\n")
}

fn row(device: &Device) -> [String; 7] {
    let seen = match device {
        Device { this_machine: true, .. } => "this machine".into(),
        Device { online: true, .. } => "online".into(),
        Device { last_seen_at: None, .. } => "unknown".into(),
        _ => ago(device.last_seen_at),
    };
    [
        device.name.clone(),
        device.id.chars().take(8).collect(),
        device.kind.clone(),
        device.platform.clone().unwrap_or_default(),
        device.registered_at.map(|time| time.strftime("%F").to_string()).unwrap_or_default(),
        seen,
        device.last_received_at.map(|time| ago(Some(time))).unwrap_or_default(),
    ]
}
