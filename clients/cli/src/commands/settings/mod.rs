mod linked;
mod scope;

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use belfry_domain::{
    settings::{Key, Source, Type},
    text,
};
use belfry_node::{
    actions::{
        linked_files,
        settings::{self, Count, Effective, Past},
    },
    host::config_file::{self, Config, ConfigError, Format},
};
use clap::{Args, Subcommand};
use serde_json::{Map, Value};

use self::scope::{KeyParser, Scope};
use crate::{duration::ago, invocation::Invocation, table::table};

/// Read and change settings, and keep configuration files the same on your machines
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Settings {
    /// List the settings in force here, and the layer that each comes from
    List {
        /// Only keys that begin with this
        prefix: Option<String>,
        /// Only those that some layer sets
        #[arg(long)]
        changed: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Print a setting, and name the layer that it comes from
    Get(Keyed),
    /// Set a key for the account, a project or a machine
    Set {
        #[command(flatten)]
        keyed: Keyed,
        /// Such as on, 14, '$1.00', 70%, 2h or "a, b"; JSON for a custom key
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Clear a key, so that the layers below decide
    Unset(Keyed),
    /// Add to a set, such as permissions.blockedPaths
    Add(Elements),
    /// Remove from a set
    Remove(Elements),
    /// Show the earlier values of a key or a linked file, and which of them lost a conflict
    History(Keyed),
    /// Take back the last change of a key
    Undo(Keyed),
    /// Put every setting back to its default; secrets and linked files stay
    Reset(Scope),
    /// Print the settings that are set, as JSON
    Export(Scope),
    /// Set all the keys in a file, or none of them
    Import {
        /// JSON, YAML or TOML; - reads JSON from standard input
        file: PathBuf,
        #[command(flatten)]
        scope: Scope,
    },
    #[command(flatten)]
    Linked(linked::Linked),
}

#[derive(Args)]
pub(crate) struct Keyed {
    /// Such as terminal.fontSize; `belfry settings list` shows them all
    #[arg(value_parser = KeyParser, hide_possible_values = true)]
    key: String,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub(crate) struct Elements {
    #[command(flatten)]
    keyed: Keyed,
    #[arg(required = true, value_name = "ELEMENT")]
    elements: Vec<String>,
}

impl Settings {
    pub(super) fn run(mut self, cli: &mut Invocation) -> Result<()> {
        if let Some(scope) = self.scope() {
            scope.complete_machine(cli)?;
        }
        match self {
            Self::List { prefix, changed, scope } => list(cli, &prefix.unwrap_or_default(), changed, &scope),
            Self::Get(Keyed { key, scope }) => {
                let layers = scope.layers(cli)?;
                let found = cli.run(settings::Get { key, layers })?;
                cli.print(&found, |found| Type::show(&found.value))?;
                if !cli.json {
                    // Standard output is the value alone, for `$(...)`.
                    note(&format!("(from the {} layer)", found.source.name()));
                }
                Ok(())
            }
            Self::Set { keyed: Keyed { key, scope }, value } => {
                let value = Key::parse(&key)?.setting().kind.read_argument(value);
                let place = scope.target(cli)?;
                let set = cli.run(settings::Set { key, value, version: None, place })?;
                report(cli, &set, &scope)
            }
            Self::Unset(Keyed { key, scope }) => {
                let place = scope.target(cli)?;
                let left = cli.run(settings::Unset { key, version: None, place })?;
                report(cli, &left, &scope)
            }
            Self::Add(given) => {
                let elements = given.params(cli)?;
                let set = cli.run(settings::Add { elements })?;
                report(cli, &set, &given.keyed.scope)
            }
            Self::Remove(given) => {
                let elements = given.params(cli)?;
                let set = cli.run(settings::Remove { elements })?;
                report(cli, &set, &given.keyed.scope)
            }
            Self::History(Keyed { key, .. })
                if Key::parse(&key).is_err()
                    && let Ok(file) = linked::find(cli, &key) =>
            {
                let past = cli.run(linked_files::History { name: file.name })?;
                cli.print(&past, |past| history(past))
            }
            Self::History(Keyed { key, scope }) => {
                let place = scope.place(cli)?;
                let mut past = cli.run(settings::History { key, place })?;
                past.retain(|past| scope.source().is_none_or(|source| source == past.source));
                cli.print(&past, |past| history(past))
            }
            Self::Linked(command) => command.run(cli),
            Self::Undo(Keyed { key, scope }) => {
                let place = scope.target(cli)?;
                let restored = cli.run(settings::Undo { key, version: None, place })?;
                report(cli, &restored, &scope)
            }
            Self::Reset(scope) => {
                let place = scope.target(cli)?;
                cli.confirm(&match place.project.as_ref().or(place.machine.as_ref()) {
                    Some(layer) => format!("Clear the settings of {layer}?"),
                    None => "Clear the settings of the account, every project and this machine?".into(),
                })?;
                let count = cli.run(settings::Reset { place })?;
                cli.print(&count, |Count { changed }| {
                    format!("Cleared {changed}. `belfry settings undo KEY` brings one back.")
                })
            }
            Self::Export(scope) => {
                let place = scope.target(cli)?;
                let exported = serde_json::to_value(cli.run(settings::Export { place })?)?;
                crate::invocation::write_line(&if cli.json {
                    exported.to_string()
                } else {
                    format!("{exported:#}")
                })
            }
            Self::Import { file, scope } => {
                let settings = read(&file).with_context(|| format!("cannot import {}", file.display()))?;
                let place = scope.target(cli)?;
                let count = cli.run(settings::Import { settings, place })?;
                cli.print(&count, |Count { changed }| format!("Imported; {changed} changed."))
            }
        }
    }

    fn scope(&mut self) -> Option<&mut Scope> {
        match self {
            Self::List { scope, .. } | Self::Import { scope, .. } => Some(scope),
            Self::Reset(scope) | Self::Export(scope) => Some(scope),
            Self::Get(keyed) | Self::Set { keyed, .. } | Self::Unset(keyed) => Some(&mut keyed.scope),
            Self::History(keyed) | Self::Undo(keyed) => Some(&mut keyed.scope),
            Self::Add(given) | Self::Remove(given) => Some(&mut given.keyed.scope),
            Self::Linked(_) => None,
        }
    }
}

impl Elements {
    fn params(&self, cli: &mut Invocation) -> Result<settings::Elements> {
        let Keyed { key, scope } = &self.keyed;
        // One team's list is no start for a layer that other projects have too.
        let team = if scope.source() == Some(Source::Project) {
            scope.layers(cli)?.team
        } else {
            Default::default()
        };
        Ok(settings::Elements {
            key: key.clone(),
            elements: self.elements.clone(),
            team,
            place: scope.target(cli)?,
        })
    }
}

fn list(cli: &mut Invocation, prefix: &str, only_changed: bool, scope: &Scope) -> Result<()> {
    let layers = scope.layers(cli)?;
    let mut all = cli.run(settings::List { layers })?;
    all.retain(|setting| {
        let Effective { key, source, .. } = &setting.effective;
        key.to_lowercase().starts_with(&prefix.to_lowercase())
            && !(only_changed && *source == Source::Default)
    });
    cli.print(&all, |all| {
        let rows = all.iter().map(|setting| {
            let Effective { key, value, source } = &setting.effective;
            [key.clone(), cell(value), if setting.locked { "fixed" } else { source.name() }.into()]
        });
        table(["KEY", "VALUE", "SOURCE"], rows)
    })
}

/// Prints a change, and tells a person if another layer decides the key here.
fn report(cli: &mut Invocation, changed: &Effective, scope: &Scope) -> Result<()> {
    let line = |setting: &Effective| {
        format!("{} = {} ({})", setting.key, Type::show(&setting.value), setting.source.name())
    };
    cli.print(changed, line)?;
    if cli.json || scope.is_machine() {
        return Ok(());
    }
    // The change is made, so a file that cannot be read is no reason to fail.
    let Ok(layers) = Scope::default().layers(cli).inspect_err(|error| note(&format!("warning: {error}")))
    else {
        return Ok(());
    };
    let hides_team = layers.team.get(&changed.key).is_some_and(Value::is_array);
    let here = cli.run(settings::Get { key: changed.key.clone(), layers })?;
    if here.source > changed.source {
        note(&format!("Here a higher layer wins: {}", line(&here)));
    } else if hides_team && scope.source().is_none() {
        note("Here that replaces the team's list; `unset` it and use `add --project` to extend theirs.");
    }
    Ok(())
}

fn history(past: &[Past]) -> String {
    if past.is_empty() {
        return "It has never been changed.".into();
    }
    let rows = past.iter().map(|past| {
        let when = past.at.map_or("before joining".into(), |at| ago(Some(at)));
        let value = past.value.as_ref().map_or("(cleared)".into(), cell);
        let fate = if past.lost { "lost a conflict" } else { "" };
        [when, past.machine.clone(), past.source.name().into(), past.key.clone(), value, fate.into()]
    });
    table(["WHEN", "BY", "LAYER", "KEY", "VALUE", ""], rows)
}

/// A table pads every row to its longest value, so that is cut.
fn cell(value: &Value) -> String {
    text::clip(&Type::show(value), 80, 320).into()
}

fn read(file: &Path) -> Result<Map<String, Value>, ConfigError> {
    let bytes = match file.to_str() {
        Some("-") => config_file::read_from(io::stdin())?,
        _ => config_file::read_from(std::fs::File::open(file)?)?,
    };
    match Config::parse(Format::of(file).unwrap_or(Format::Json), &bytes)?.into_plain() {
        Value::Object(settings) => Ok(settings),
        _ => Err(ConfigError::NotATable),
    }
}

fn note(line: &str) {
    let _ = io::Write::write_all(&mut io::stderr(), format!("{}\n", text::printable(line)).as_bytes());
}
