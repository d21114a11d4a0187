use std::process::Command;

use anyhow::{Result, bail};
use belfry_domain::presets::{Api, Harness, Launch, Preset, Thinking, quote};
use belfry_node::actions::{presets, usage};
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};

use super::project;
use crate::{
    invocation::{Invocation, note, write_bytes},
    table::table,
};

/// Save pairings of an agent with a model and its source, for all your machines
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Presets {
    /// List the presets
    List,
    /// Show one preset
    Show {
        id: String,
    },
    Save(Box<Save>),
    /// Delete a preset on every machine
    Delete {
        id: String,
    },
    /// Print a preset's variables for a shell's `eval`; they hold its key
    Env {
        id: String,
    },
}

/// Make a preset, or replace all of it
#[derive(Args)]
pub(crate) struct Save {
    id: String,
    /// The agent program
    #[arg(long, ignore_case = true, value_parser = one_of(Harness::WORDS, Harness::named))]
    harness: Harness,
    /// A name to show
    #[arg(long)]
    name: Option<String>,
    /// The model, as its source names it
    #[arg(long)]
    model: Option<String>,
    /// `native` (the harness's own sign-in), anthropic, openai, google, openrouter, deepseek, or a URL
    #[arg(long, alias = "via")]
    source: Option<String>,
    /// The API that a URL speaks
    #[arg(long, ignore_case = true, value_parser = one_of(Api::WORDS, Api::named))]
    api: Option<Api>,
    /// The name of the secret that holds the source's key, if not the provider's usual one
    #[arg(long, value_name = "SECRET")]
    credential: Option<String>,
    /// How hard the model thinks
    #[arg(long, ignore_case = true, value_parser = one_of(Thinking::WORDS, Thinking::named), value_name = "LEVEL")]
    thinking: Option<Thinking>,
    /// The model for subagents
    #[arg(long, value_name = "MODEL")]
    subagent_model: Option<String>,
    /// How hard subagents think
    #[arg(long, ignore_case = true, value_parser = one_of(Thinking::WORDS, Thinking::named), value_name = "LEVEL")]
    subagent_thinking: Option<Thinking>,
    /// A model for one named subagent role; may be repeated
    #[arg(long = "pin", value_parser = pin, value_name = "ROLE=MODEL")]
    pins: Vec<(String, String)>,
}

// What `belfry run` may launch its command with.
#[derive(Args)]
#[group(multiple = false)]
pub(crate) struct Setup {
    /// Launch with this preset's model, source and key
    #[arg(long, value_name = "ID")]
    preset: Option<String>,
    /// Launch with this stored key, or this provider's, and no preset
    #[arg(long, value_name = "NAME")]
    credential: Option<String>,
}

impl Presets {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        match self {
            Self::List => {
                let found = cli.run(presets::List {})?;
                cli.print(&found, |found| match found.is_empty() {
                    true => "No presets. Make one with `belfry presets save ID --harness HARNESS`.".into(),
                    false => {
                        table(["ID", "NAME", "HARNESS", "MODEL", "SOURCE", "THINKING"], found.iter().map(row))
                    }
                })
            }
            Self::Show { id } => {
                let preset = cli.run(presets::Show { id })?;
                cli.print(&preset, describe)
            }
            Self::Save(save) => {
                let preset = cli.run(presets::Save { preset: (*save).into() })?;
                // With a stand-in for the key, what is dropped here is dropped on every machine.
                report_dropped(&Launch::plan(&preset, Some(b"key"), None));
                cli.print(&preset, describe)
            }
            Self::Delete { id } => {
                let preset = cli.run(presets::Delete { id })?;
                cli.print(&preset, |preset| format!("Deleted {}.", preset.id))
            }
            Self::Env { id } => {
                let project = project::current(cli)?;
                let launch = cli.run(presets::Env { id: Some(id), project, ..Default::default() })?;
                if cli.json {
                    return cli.print(&launch, |_| String::new());
                }
                report_dropped(&launch);
                if !launch.args.is_empty() {
                    let args: Vec<_> = launch.args.iter().map(|arg| quote(arg)).collect();
                    note(&format!(
                        "no variable carries the rest, so start the harness with: {}",
                        args.join(" ")
                    ));
                }
                write_bytes(&[launch.exports().as_bytes()])
            }
        }
    }
}

impl Setup {
    /// Gives a command that has no arguments yet the setup's variables and arguments, and returns the first
    /// thing that was dropped. Fails at the monthly cap.
    pub(super) fn apply(self, cli: &mut Invocation, command: &mut Command) -> Result<Option<String>> {
        let Self { preset: id, credential } = self;
        if id.is_none() && credential.is_none() {
            return Ok(None);
        } else if let Some(refusal) = cli.run(usage::Check {})?.refusal {
            bail!(refusal);
        }
        let program = Some(command.get_program().to_string_lossy().into_owned());
        let project = project::current(cli)?;
        let launch = cli.run(presets::Env { id, credential, program, project })?;
        report_dropped(&launch);
        launch.unset.iter().fold(command, Command::env_remove).envs(launch.env).args(launch.args);
        Ok(launch.dropped.into_iter().next())
    }
}

impl From<Save> for Preset {
    fn from(save: Save) -> Self {
        Self {
            id: save.id,
            name: save.name.unwrap_or_default(),
            harness: save.harness,
            model: save.model,
            source: save.source.unwrap_or_default(),
            api: save.api,
            credential: save.credential,
            thinking: save.thinking,
            subagent_model: save.subagent_model,
            subagent_thinking: save.subagent_thinking,
            pins: save.pins.into_iter().collect(),
        }
    }
}

fn report_dropped(launch: &Launch) {
    launch.dropped.iter().for_each(|dropped| note(dropped));
}

fn row(preset: &Preset) -> [String; 6] {
    let (model, thinking) = (preset.model.as_deref(), preset.thinking.map(Thinking::as_str));
    [
        &preset.id,
        &preset.name,
        preset.harness.as_str(),
        model.unwrap_or(""),
        &preset.source,
        thinking.unwrap_or(""),
    ]
    .map(String::from)
}

fn describe(preset: &Preset) -> String {
    let pins: Vec<_> = preset.pins.iter().map(|(role, model)| format!("{role}={model}")).collect();
    let pins = pins.join(", ");
    let facts = [
        ("Id", Some(&*preset.id)),
        ("Name", Some(&preset.name)),
        ("Harness", Some(preset.harness.as_str())),
        ("Model", preset.model.as_deref()),
        ("Source", Some(&preset.source)),
        ("API", preset.api.map(Api::as_str)),
        ("Credential", preset.credential.as_deref()),
        ("Thinking", preset.thinking.map(Thinking::as_str)),
        ("Subagent model", preset.subagent_model.as_deref()),
        ("Subagent thinking", preset.subagent_thinking.map(Thinking::as_str)),
        ("Pins", Some(&*pins).filter(|pins| !pins.is_empty())),
    ];
    facts.into_iter().filter_map(|(label, value)| Some(format!("{label:<19}{}\n", value?))).collect()
}

fn one_of<T: Clone + Send + Sync + 'static>(
    words: &'static [&'static str],
    named: fn(&str) -> Option<T>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words).map(move |word| named(&word).expect("clap has checked the word"))
}

fn pin(typed: &str) -> Result<(String, String), &'static str> {
    let (role, model) = typed.split_once('=').ok_or("give it as ROLE=MODEL, such as explore=haiku")?;
    Ok((role.into(), model.into()))
}
