//! Which layers a command means, from its flags and the folder that it runs in.

use std::{env, ffi::OsStr};

use anyhow::{Result, ensure};
use belfry_domain::{
    ids::Family,
    settings::{Source, catalogue},
};
use belfry_node::{
    actions::settings::{Layers, Place},
    host::{checkout::Checkout, checkout_settings::CheckoutSettings},
};
use clap::{
    Arg, Args, Command,
    builder::{PossibleValue, StringValueParser, TypedValueParser},
};

use crate::{commands::project, invocation::Invocation};

#[derive(Args, Default)]
pub(crate) struct Scope {
    /// The layer of the project that this folder is in
    #[arg(long, conflicts_with = "machine")]
    project: bool,
    /// The layer of this machine, by name or id
    #[arg(long, value_name = "MACHINE")]
    machine: Option<String>,
}

impl Scope {
    pub(super) fn complete_machine(&mut self, cli: &mut Invocation) -> Result<()> {
        self.machine = cli.optional_id(Family::Device, self.machine.take())?;
        Ok(())
    }

    /// The layer that the flags name.
    pub(super) fn source(&self) -> Option<Source> {
        self.project.then_some(Source::Project).or(self.is_machine().then_some(Source::Machine))
    }

    pub(super) fn is_machine(&self) -> bool {
        self.machine.is_some()
    }

    /// Where a write goes.
    pub(super) fn target(&self, cli: &mut Invocation) -> Result<Place> {
        Ok(if self.project {
            self.place(cli)?
        } else {
            Place { project: None, machine: self.machine.clone() }
        })
    }

    /// Where a read is made.
    pub(super) fn place(&self, cli: &mut Invocation) -> Result<Place> {
        let project = project::current(cli)?;
        ensure!(
            project.is_some() || !self.project,
            "this folder is not in a git checkout; run the command in the project's folder"
        );
        Ok(Place { project, machine: self.machine.clone() })
    }

    pub(super) fn layers(&self, cli: &mut Invocation) -> Result<Layers> {
        let checkout = Checkout::find(".".as_ref());
        let root = checkout.as_ref().map(|checkout| checkout.root.as_path());
        let CheckoutSettings { team, local, warnings } =
            CheckoutSettings::read(&env::current_dir().unwrap_or_default(), root)?;
        warnings.iter().for_each(|warning| super::note(&format!("warning: {warning}")));
        Ok(Layers { place: self.place(cli)?, team, local, up_to: self.source() })
    }
}

/// Offers the catalogue's keys to shell completion, and takes any key, so that a wrong one gets a suggestion.
#[derive(Clone)]
pub(super) struct KeyParser;

impl TypedValueParser for KeyParser {
    type Value = String;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(catalogue::all().map(|setting| PossibleValue::new(setting.key))))
    }
}
