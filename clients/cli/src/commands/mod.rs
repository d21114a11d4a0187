//! The subcommands.

mod account;
mod actions;
mod completions;
mod devices;
mod doctor;
mod export;
pub(crate) mod hook;
pub(crate) mod hooks;
pub(crate) mod join;
mod logs;
mod notifications;
pub(crate) mod pair;
mod presets;
mod project;
pub(crate) mod push;
pub(crate) mod relay;
mod run;
mod secrets;
mod service;
mod settings;
mod setup;
mod status;
mod ui;
mod uninstall;
mod up;
mod usage;
mod work;

use anyhow::Result;
use clap::Subcommand;
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};

use crate::invocation::Invocation;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Setup(setup::Setup),
    Up(up::Up),
    Pair(pair::Pair),
    Join(join::Join),
    #[command(subcommand, visible_alias = "chat")]
    Work(work::Work),
    Run(run::Run),
    #[command(subcommand)]
    Hooks(hooks::Hooks),
    Hook(hook::Hook),
    Status(status::Status),
    Ui(ui::Ui),
    #[command(subcommand)]
    Sync(status::Sync),
    Notify(notifications::Notify),
    #[command(subcommand)]
    Notifications(notifications::Notifications),
    Away(notifications::Away),
    #[command(subcommand)]
    Push(push::Push),
    #[command(subcommand)]
    Settings(settings::Settings),
    #[command(subcommand)]
    Secrets(secrets::Secrets),
    #[command(subcommand)]
    Presets(presets::Presets),
    #[command(subcommand)]
    Usage(usage::Usage),
    #[command(subcommand)]
    Devices(devices::Devices),
    #[command(subcommand)]
    Account(account::Account),
    #[command(subcommand)]
    Relay(relay::Relay),
    #[command(subcommand)]
    Service(service::Service),
    Doctor(doctor::Doctor),
    Logs(logs::Logs),
    Export(export::Export),
    Uninstall(uninstall::Uninstall),
    Completions(completions::Completions),
    #[command(subcommand)]
    Actions(actions::Actions),
    Watch(actions::Watch),
}

impl Command {
    pub(crate) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::Setup(command) => command.run(cli),
            Self::Up(command) => command.run(cli),
            Self::Pair(command) => command.run(cli),
            Self::Join(command) => command.run(cli),
            Self::Work(command) => command.run(cli),
            Self::Run(command) => command.run(cli),
            Self::Hooks(command) => command.run(cli),
            Self::Hook(command) => command.run(),
            Self::Status(command) => command.run(cli),
            Self::Ui(command) => command.run(cli),
            Self::Sync(command) => command.run(cli),
            Self::Settings(command) => command.run(cli),
            Self::Notify(command) => command.run(cli),
            Self::Notifications(command) => command.run(cli),
            Self::Away(command) => command.run(cli),
            Self::Push(command) => command.run(cli),
            Self::Secrets(command) => command.run(cli),
            Self::Presets(command) => command.run(cli),
            Self::Usage(command) => command.run(cli),
            Self::Devices(command) => command.run(cli),
            Self::Account(command) => command.run(cli),
            Self::Relay(command) => command.run(cli),
            Self::Service(command) => command.run(cli),
            Self::Doctor(command) => command.run(cli),
            Self::Logs(command) => command.run(cli),
            Self::Export(command) => command.run(cli),
            Self::Uninstall(command) => command.run(cli),
            Self::Completions(command) => command.run(),
            Self::Actions(command) => command.run(cli),
            Self::Watch(command) => command.run(cli),
        }
    }
}

/// One thread: a write then passes from the socket to the wire without waking another.
pub(crate) fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// Listens from now on, and returns at Ctrl-C or SIGTERM.
fn termination() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
