//! The `belfry` command: each subcommand is a thin door to the node's actions.

mod client;
mod commands;
mod duration;
mod examples;
mod ids;
mod invocation;
mod machine;
mod progress;
mod qr;
mod table;
mod web;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::{commands::Command, invocation::Invocation};

/// Keeps your coding agents' work, settings and notifications the same on all your machines, and rings your
/// phone when an agent needs an answer.
#[derive(Parser)]
#[command(name = "belfry", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true, overrides_with = "for_people", help_heading = "Output")]
    json: bool,
    /// Print for people (the default)
    #[arg(long = "text", global = true, overrides_with = "json", help_heading = "Output")]
    for_people: bool,
    /// Go on without asking
    #[arg(long, short, global = true, help_heading = "Output")]
    yes: bool,
}

fn main() -> ExitCode {
    if let Some(hook) = commands::hook::Hook::invoked() {
        hook.run();
    }
    let Cli { command, json, yes, .. } = Cli::try_parse().unwrap_or_else(|error| {
        // Parsed again, so that any help that is shown has its examples.
        examples::add(Cli::command()).try_get_matches().err().unwrap_or(error).exit()
    });
    let Err(error) = command.run(&mut Invocation::new(json, yes)) else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    if error.downcast_ref::<invocation::Unheard>().is_some() {
        return ExitCode::SUCCESS;
    }
    invocation::tell("error", &format!("{error:#}"));
    ExitCode::FAILURE
}
