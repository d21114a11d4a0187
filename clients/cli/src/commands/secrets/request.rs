//! Asking for a secret, and answering from a terminal.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use belfry_domain::{
    ids::Family,
    secrets::{
        Value,
        request::{KIND, Outcome},
    },
};
use belfry_node::actions::secrets::requests::{self, Conclude, SecretCard, SecretChoice};
use belfry_sync_proto::{Blob, Digest, ExchangeKey};
use clap::Args;
use serde_json::json;

use super::{Input, Named, scope};
use crate::{
    client::Client,
    commands::{runtime, termination},
    duration,
    invocation::{Invocation, tell},
    table::table,
};

/// Ask the user for a secret on all their devices, and wait; the value is never printed
#[derive(Args)]
pub(crate) struct Request {
    #[command(flatten)]
    secret: Named,
    /// What it is for, as the user will read it
    #[arg(long)]
    reason: String,
    /// Suggest a strong random value
    #[arg(long)]
    generate: bool,
    /// Withdraw the request and fail after this long
    #[arg(long, value_parser = duration::parse, value_name = "DURATION")]
    timeout: Option<Duration>,
}

/// Answer a request for a secret
#[derive(Args)]
pub(crate) struct Answer {
    /// The request's id, the start of it, or the secret's name
    request: String,
    #[command(flatten)]
    input: Input,
    /// Save a strong random value
    #[arg(long, conflicts_with_all = ["Input", "keep", "decline"])]
    generate: bool,
    /// Keep the value that the asking machine has
    #[arg(long, conflicts_with_all = ["Input", "decline"])]
    keep: bool,
    /// Give no value
    #[arg(long, conflicts_with = "Input")]
    decline: bool,
}

impl Request {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let Self { secret, reason, generate, timeout } = self;
        let runtime = runtime()?;
        let interrupted = runtime.block_on(async { termination() })?;
        let project = secret.project(cli)?;
        let node = cli.client()?;
        let raise = requests::Raise { project, name: secret.name, reason, generate };
        let SecretCard { id, name, .. } = node.run(raise)?;
        if !node.node_is_running()? {
            tell("warning", "the node is not running, so no other device will see this until `belfry up`");
        }
        let conclude = move |withdraw| Conclude { id: id.clone(), withdraw };

        let (home, withdrawal) = (node.home().clone(), conclude(true));
        std::thread::spawn(move || {
            runtime.block_on(interrupted);
            let _ = Client::new(home).run(withdrawal);
        });
        let outcome =
            match node.wait_for(timeout, |event| event.kind == KIND, |node| node.run(conclude(false)))? {
                None => node.run(conclude(true))?,
                outcome => outcome,
            };
        let (word, report) = match outcome {
            Some(Outcome::Saved) => ("saved", json!({ "name": name, "saved": true })),
            Some(Outcome::Kept) => ("kept", json!({ "name": name, "saved": false, "kept": true })),
            Some(Outcome::Declined) => {
                ("declined", json!({ "name": name, "saved": false, "declined": true }))
            }
            Some(Outcome::Withdrawn) | None => {
                bail!("the request for {name} was withdrawn before anyone answered")
            }
        };
        cli.print(&report, |_| word.into())
    }
}

impl Answer {
    pub(super) fn run(self, cli: &mut Invocation) -> Result<()> {
        let id = cli.whole_id(Family::SecretRequest, self.request.clone())?;
        let mut cards = cli.run(requests::List {})?;
        cards.retain(|card| card.name == self.request || card.id == id);
        let [card] = &cards[..] else {
            bail!("{} open requests match that; `belfry secrets requests` shows their ids", cards.len());
        };
        cli.client()?.release();
        let (choice, value) = match self {
            Self { keep: true, .. } => (SecretChoice::Keep, None),
            Self { decline: true, .. } => (SecretChoice::Decline, None),
            Self { generate: true, .. } => {
                (SecretChoice::Save, Some(Value::new(Digest::random(&mut rand::rng()).to_string().into())?))
            }
            Self { input, .. } => (SecretChoice::Save, Some(input.read(&card.name)?)),
        };
        let sealed = value.map(|value| seal(card, &value)).transpose()?;
        cli.run(requests::Answer { id: card.id.clone(), choice, sealed })?;
        cli.done(&format!("Answered {}'s request for {}.", card.machine, card.name))
    }
}

pub(super) fn list(cli: &mut Invocation) -> Result<()> {
    let cards = cli.run(requests::List {})?;
    let row = |card: &SecretCard| {
        [
            card.id.chars().take(8).collect(),
            card.name.clone(),
            scope(&card.project),
            card.machine.clone(),
            card.reason.clone(),
        ]
    };
    cli.print(&cards, |cards| match cards.is_empty() {
        true => "No request is waiting.".into(),
        false => table(["ID", "NAME", "SCOPE", "MACHINE", "REASON"], cards.iter().map(row)),
    })
}

fn seal(card: &SecretCard, value: &Value) -> Result<Blob> {
    let key: ExchangeKey = card.exchange_key.parse()?;
    key.seal(&card.label, value.expose(), &mut rand::rng()).context("the asking machine's key is not valid")
}
