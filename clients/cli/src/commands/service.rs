use std::time::{Duration, Instant};

use anyhow::Result;
use belfry_node::Home;
use clap::Subcommand;
use serde::Serialize;

use crate::{client::is_listening, invocation::Invocation, machine::service};

/// Keep the node running in the background, with systemd or launchd
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Service {
    /// Install and start the service, or restart it after an upgrade
    Install,
    /// Stop and remove the service
    Uninstall,
}

#[derive(Serialize)]
pub(super) struct Installed {
    file: String,
    running: bool,
    warnings: Vec<String>,
}

impl Service {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::Install => {
                let installed = install(cli)?;
                cli.print(&installed, Installed::describe)
            }
            Self::Uninstall => match service::Service::of(Home::from_environment()?.path())?.uninstall()? {
                true => cli.done("The service is stopped and removed."),
                false => cli.done("The service was not installed."),
            },
        }
    }
}

impl Installed {
    pub(super) fn describe(&self) -> String {
        let warnings = self.warnings.iter().map(|warning| format!("\nWarning: {warning}."));
        format!("The service is installed, in {}.{}", self.file, warnings.collect::<String>())
    }
}

/// Returns once the node answers, or has had long enough to.
pub(super) fn install(cli: &mut Invocation) -> Result<Installed> {
    let home = Home::from_environment()?;
    let service = service::Service::of(home.path())?;
    let in_foreground = !service.is_installed() && is_listening(&home);
    cli.disconnect();
    let mut warnings = Vec::from_iter(service.install()?);
    let began = Instant::now();
    while !is_listening(&home) && began.elapsed() < START_PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
    }
    let running = is_listening(&home);
    if in_foreground {
        warnings.push("`belfry up` is running already, and the service takes over when you stop it".into());
    } else if !running {
        warnings.push("the node has not started yet; `belfry logs` and `belfry doctor` say why".into());
    }
    Ok(Installed { file: service.file.display().to_string(), running, warnings })
}

/// A node starts in milliseconds, unless its disk is slow.
const START_PATIENCE: Duration = Duration::from_secs(3);
