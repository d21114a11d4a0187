//! Asking the person for a secret, on whichever device is at hand.

use belfry_domain::{
    notifications::{Event, Notice},
    secrets::{
        VALUE_BYTES, Value,
        request::{self, ANSWERED, KIND, OPEN, Outcome},
    },
};
use belfry_sync_proto::{Blob, Member};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{sealing, vault::Slot};
use crate::actions::{
    Access, Action, ActionError, Caller, Context, Query, Result, devices, leftovers, notifications,
};

/// What a device needs to show a request and to seal its answer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretCard {
    pub id: String,
    pub name: String,
    pub project: Option<String>,
    pub reason: String,
    /// Whether to suggest a random value.
    pub generate: bool,
    /// Whether the asking machine has a value that could be kept.
    pub can_keep: bool,
    pub machine: String,
    pub machine_id: String,
    /// The asking machine's HPKE key, in hex.
    pub exchange_key: String,
    /// The HPKE info to seal with.
    pub label: String,
    pub max_bytes: usize,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

/// Raises a private card on every device that asks for a secret's value. `secrets.outcome` tells how it ended.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Raise {
    pub name: String,
    pub project: Option<String>,
    pub reason: String,
    #[serde(default)]
    pub generate: bool,
}

impl Action for Raise {
    const NAME: &str = "secrets.request";
    const ACCESS: Access = Access::Local;
    type Output = SecretCard;

    fn texts(&mut self) -> Vec<&mut String> {
        vec![&mut self.reason]
    }

    async fn run(self, cx: &mut Context<'_>) -> Result<SecretCard> {
        let Self { name, project, reason, generate } = self;
        let can_keep = super::credential(cx, &name, project.clone()).await?.is_some();
        if reason.trim().is_empty() {
            return Err(ActionError::invalid("a request needs a reason, so that the person can judge it"));
        } else if (List {}).run(cx).await?.len() >= OPEN_REQUESTS {
            let advice = format!("{OPEN_REQUESTS} requests are open already; answer or decline some first");
            return Err(ActionError::Conflict(advice));
        }
        let (id, machine, created_at) = (cx.new_id(KIND), cx.me().to_string(), cx.now());
        let request = request::Request { name, project, reason, generate, can_keep, machine, created_at };
        cx.edit(KIND, &id, request.raise()).await?;
        let card = card(cx, &id).await?.ok_or_else(closed)?;
        let notice =
            Notice::new(Event::InterventionRequired, format!("Secret needed: {}", card.name), &card.reason);
        notifications::raise(cx, &notification(&id), Notice { project: card.project.clone(), ..notice })
            .await?;
        Ok(card)
    }
}

/// Lists the requests for secrets that wait for an answer, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {}

impl Action for List {
    const NAME: &str = "secrets.requests";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<SecretCard>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<SecretCard>> {
        let mut cards = Vec::new();
        for (id, _) in cx.list(Query::kind(KIND).shelf(OPEN)).await? {
            cards.extend(card(cx, &id).await?);
        }
        Ok(cards)
    }
}

/// Answers a request for a secret.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SecretAnswer")]
pub struct Answer {
    pub id: String,
    pub choice: SecretChoice,
    /// With `save`: the value, sealed by HPKE to the card's key under its label, as base64url.
    #[schemars(with = "Option<String>")]
    pub sealed: Option<Blob>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SecretChoice {
    Save,
    Keep,
    Decline,
}

impl Action for Answer {
    const NAME: &str = "secrets.answer";
    const ACCESS: Access = Access::People;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let id = self.id;
        let card = card(cx, &id).await?.ok_or_else(closed)?;
        let answer = match (self.choice, self.sealed) {
            (SecretChoice::Save, Some(sealed))
                if (1..=VALUE_BYTES).contains(&sealed.len().saturating_sub(SEALING_BYTES)) =>
            {
                request::Answer::Save(sealed)
            }
            (SecretChoice::Save, _) => {
                let limit = VALUE_BYTES >> 10;
                return Err(ActionError::Invalid(format!(
                    "saving needs a sealed value of 1 byte to {limit} KiB"
                )));
            }
            (SecretChoice::Keep, _) if !card.can_keep => {
                return Err(ActionError::Invalid(format!(
                    "{} has no value to keep; save one, or decline",
                    card.machine
                )));
            }
            (SecretChoice::Keep, _) => request::Answer::Keep,
            (SecretChoice::Decline, _) => request::Answer::Decline,
        };
        let by = if let Caller::Viewer(viewer) = cx.caller() { viewer } else { cx.me() };
        cx.edit(KIND, &id, answer.give(&by.to_string())).await?;
        sealing::note_recipient(cx, card.machine_id.parse().map_err(ActionError::invalid)?).await?;
        if card.machine_id == cx.me().to_string() && take(cx, &id).await?.is_none() {
            return Err(ActionError::invalid("the value was not sealed to the card's key and label"));
        }
        notifications::withdraw(cx, &notification(&id)).await
    }
}

/// How one of this machine's requests has ended, or `null` while it is open.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Conclude {
    pub id: String,
    /// Close it if it has not been answered.
    #[serde(default)]
    pub withdraw: bool,
}

impl Action for Conclude {
    const NAME: &str = "secrets.outcome";
    const ACCESS: Access = Access::Local;
    type Output = Option<Outcome>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Option<Outcome>> {
        cx.get(KIND, &self.id).await?.ok_or_else(closed)?;
        match take(cx, &self.id).await? {
            None if self.withdraw => close(cx, &self.id, Outcome::Withdrawn).await,
            outcome => Ok(outcome),
        }
    }
}

/// Takes every answer that has arrived for this machine, even if the command that asked has gone.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Collect {}

impl Action for Collect {
    const NAME: &str = "secrets.collect";
    const ACCESS: Access = Access::Node;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        for (id, _) in cx.list(Query::kind(KIND).shelf(ANSWERED)).await? {
            take(cx, &id).await?;
        }
        Ok(())
    }
}

/// `None` unless the request waits for an answer, and its machine is still in the account.
pub(in crate::actions) async fn card(cx: &mut Context<'_>, id: &str) -> Result<Option<SecretCard>> {
    let fields = cx.fields(KIND, id).await?;
    let Some(request) = request::Request::read(&fields).filter(|_| request::shelf(&fields) == OPEN) else {
        return Ok(None);
    };
    let asker = request.machine.parse().ok().and_then(|machine| cx.roster().member(machine).copied());
    let Some(Member { exchange_key, .. }) = asker else { return Ok(None) };
    Ok(Some(SecretCard {
        id: id.into(),
        machine: devices::name(cx, &request.machine).await?,
        machine_id: request.machine,
        name: request.name,
        project: request.project,
        reason: request.reason,
        generate: request.generate,
        can_keep: request.can_keep,
        exchange_key: exchange_key.to_string(),
        label: request::label(id),
        max_bytes: VALUE_BYTES,
        created_at: request.created_at,
    }))
}

/// Withdraws the answered requests of these machines, and with them the values sealed to each.
pub(super) async fn drop_answers_for(cx: &mut Context<'_>, machines: &[String]) -> Result<()> {
    for (id, fields) in cx.list(Query::kind(KIND).shelf(ANSWERED)).await? {
        if request::Request::read(&fields).is_some_and(|request| machines.contains(&request.machine)) {
            close(cx, &id, Outcome::Withdrawn).await?;
        }
    }
    Ok(())
}

/// Acts on the answer to a request of this machine's, if there is one, and gives the outcome.
async fn take(cx: &mut Context<'_>, id: &str) -> Result<Option<Outcome>> {
    leftovers::drop_answer_to_request(cx, id).await?;
    let fields = cx.fields(KIND, id).await?;
    let request = request::Request::read(&fields).filter(|request| request.machine == cx.me().to_string());
    let (None, Some(request), Some(answer)) =
        (Outcome::read(&fields), request, request::Answer::<Blob>::read(&fields))
    else {
        return Ok(Outcome::read(&fields));
    };
    let outcome = match answer {
        request::Answer::Keep => Outcome::Kept,
        request::Answer::Decline => Outcome::Declined,
        request::Answer::Save(sealed) => {
            let opened = cx.identity().open(&request::label(id), &sealed);
            let Some(value) = opened.and_then(|bytes| Value::new(bytes).ok()) else {
                return cx.edit(KIND, id, request::reopen()).await.map(|_| None);
            };
            Slot::new(&request.name, request.project)?.set(cx, value).await?;
            Outcome::Saved
        }
    };
    close(cx, id, outcome).await
}

async fn close(cx: &mut Context<'_>, id: &str, outcome: Outcome) -> Result<Option<Outcome>> {
    cx.edit(KIND, id, outcome.close()).await?;
    notifications::withdraw(cx, &notification(id)).await?;
    Ok(Some(outcome))
}

fn notification(id: &str) -> String {
    format!("secret-{id}")
}

fn closed() -> ActionError {
    ActionError::Conflict(
        "that request is no longer open; `belfry secrets requests` shows those that are".into(),
    )
}

/// Bounds the view, and what an agent in a loop can put before the person.
const OPEN_REQUESTS: usize = 100;
/// HPKE's encapsulated key and tag.
const SEALING_BYTES: usize = 65 + 16;
