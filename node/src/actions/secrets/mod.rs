//! Secrets: kept on one machine, and shared only by choice. No viewer may call anything in this file.

mod circle;
pub mod requests;
mod sealing;
mod upkeep;
mod values;
mod vault;

use belfry_domain::secrets::{self, Custody, KIND, LIVE, Secret, Value};
use belfry_sync_proto::{Blob, DeviceId, Role};
use data_encoding::BASE64;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::upkeep::Settle;
pub(crate) use self::upkeep::{follow_roster, settle, take_along};
pub(super) use self::values::mask;
use self::vault::{Held, Slot};
use super::{Access, Action, ActionError, Context, Query, Result, devices, projects};

/// All that is known of a secret but its value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretInfo {
    pub name: String,
    /// `null` for a secret of the whole account.
    pub project: Option<String>,
    pub state: SecretState,
    /// The names of the machines that can read it.
    pub machines: Vec<String>,
    #[schemars(with = "Option<String>")]
    pub updated_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SecretState {
    /// On this machine, and never shared.
    Private,
    /// On this machine, and kept the same on others.
    Shared,
    /// Shared with this machine, which has not pulled it.
    Offered,
    /// Only on other machines.
    Elsewhere,
}

/// A secret's bytes in JSON: as text if they are UTF-8, else as base64.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plaintext {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
}

impl Plaintext {
    pub fn new(value: &Value) -> Self {
        match str::from_utf8(value.expose()) {
            Ok(text) => Self { value: Some(text.into()), value_base64: None },
            Err(_) => Self { value: None, value_base64: Some(BASE64.encode(value.expose())) },
        }
    }

    pub fn into_value(self) -> Result<Value> {
        let bytes = match (self.value, self.value_base64) {
            (Some(text), None) => Some(text.into_bytes()),
            (None, Some(encoded)) => BASE64.decode(encoded.as_bytes()).ok(),
            _ => None,
        };
        let bytes =
            bytes.ok_or_else(|| ActionError::invalid("give either `value`, or valid `valueBase64`"))?;
        Value::new(bytes).map_err(ActionError::invalid)
    }
}

/// Lists the secrets that this machine has or may pull, for a project and the account. It never shows a value.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct List {
    pub project: Option<String>,
    /// Every project's, and those that only other machines have.
    pub all: bool,
}

impl Action for List {
    const NAME: &str = "secrets.list";
    const ACCESS: Access = Access::Local;
    type Output = Vec<SecretInfo>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<SecretInfo>> {
        let (mut secrets, names) =
            (describe_all(cx, |_| true).await?, projects::names(cx, self.project.as_deref()).await?);
        secrets.retain(|secret| {
            self.all || (secret.state != SecretState::Elsewhere && applies(&secret.project, &names))
        });
        Ok(secrets)
    }
}

/// Gives a secret's value: the project's, or else the account's.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Get {
    pub name: String,
    pub project: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revealed {
    pub name: String,
    pub project: Option<String>,
    /// The project's other names that have a secret of this name too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_under: Vec<String>,
    #[serde(flatten)]
    pub plaintext: Plaintext,
}

impl Action for Get {
    const NAME: &str = "secrets.get";
    const ACCESS: Access = Access::Local;
    type Output = Revealed;

    async fn run(self, cx: &mut Context<'_>) -> Result<Revealed> {
        let slot = Slot::new(&self.name, self.project)?;
        let held = find(cx, &slot).await?;
        let also_under = slot.filled(cx).await?.into_iter().skip(1).filter_map(|slot| slot.project).collect();
        let plaintext = Plaintext::new(&held.value);
        Ok(Revealed { name: self.name, project: held.slot.project, also_under, plaintext })
    }
}

/// Stores a secret for a project, or with none for the account. If it is shared, the new value follows.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Set {
    pub name: String,
    pub project: Option<String>,
    #[serde(flatten)]
    pub plaintext: Plaintext,
}

impl Action for Set {
    const NAME: &str = "secrets.set";
    const ACCESS: Access = Access::Local;
    type Output = SecretInfo;

    async fn run(self, cx: &mut Context<'_>) -> Result<SecretInfo> {
        let held = Slot::new(&self.name, self.project)?.set(cx, self.plaintext.into_value()?).await?;
        describe(cx, &held.slot, &held.id).await
    }
}

/// Deletes a project's secret, or with no project the account's, here and wherever it is shared.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Delete {
    pub name: String,
    pub project: Option<String>,
}

impl Action for Delete {
    const NAME: &str = "secrets.delete";
    const ACCESS: Access = Access::Local;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let slot = Slot::new(&self.name, self.project)?;
        if let Some(filled) = slot.filled(cx).await?.first() {
            return filled.delete(cx).await;
        }
        find(cx, &slot).await?;
        let name = slot.name;
        Err(ActionError::NotFound(format!(
            "{name} is the account's, not this project's; add --account to delete it"
        )))
    }
}

/// Seals a secret to other machines, which can then pull it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub name: String,
    pub project: Option<String>,
    /// Machines, by name or id.
    #[serde(default)]
    pub to: Vec<String>,
    /// Every machine that is in the account now.
    #[serde(default)]
    pub all: bool,
}

impl Action for Share {
    const NAME: &str = "secrets.share";
    const ACCESS: Access = Access::Local;
    type Output = SecretInfo;

    async fn run(self, cx: &mut Context<'_>) -> Result<SecretInfo> {
        let found = find(cx, &Slot::new(&self.name, self.project)?).await?;
        let held = found.slot.settle(cx).await?.unwrap_or(found);
        let mut chosen = Vec::new();
        for typed in &self.to {
            let (id, device) = devices::find(cx, typed).await?;
            if device.kind != Role::Machine.as_str() {
                let (name, kind) = (device.name, device.kind);
                return Err(ActionError::Invalid(format!(
                    "{name} is a {kind}, and only machines hold secrets"
                )));
            }
            chosen.push(id);
        }
        let others =
            cx.roster().members().filter(|seat| seat.member.role == Role::Machine && seat.id != cx.me());
        let machines: Vec<_> =
            others.filter(|seat| self.all || chosen.contains(&seat.id)).map(|seat| seat.id).collect();
        if machines.is_empty() {
            let advice =
                "there is no other machine to share it with; `belfry devices list` shows the account's";
            return Err(ActionError::invalid(advice));
        }
        let (slot, id) = (held.slot.clone(), held.id.clone());
        held.share(cx, &machines).await?;
        describe(cx, &slot, &id).await
    }
}

/// Takes the secrets that have been shared with this machine, for a project and the account.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pull {
    /// Only the secrets of this name.
    pub name: Option<String>,
    pub project: Option<String>,
    /// For every project.
    pub all: bool,
    /// Take a shared secret even in place of a different one of the same name.
    pub replace: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Pulled {
    pub pulled: Vec<SecretInfo>,
    /// Not taken, because this machine has another value under that name.
    pub skipped: Vec<SecretInfo>,
}

impl Action for Pull {
    const NAME: &str = "secrets.pull";
    const ACCESS: Access = Access::Local;
    type Output = Pulled;

    async fn run(self, cx: &mut Context<'_>) -> Result<Pulled> {
        let name = self.name.as_deref().map(secrets::Name::new).transpose().map_err(ActionError::invalid)?;
        let (mut outcome, mut taken) = (Pulled::default(), Vec::new());
        let names = projects::names(cx, self.project.as_deref()).await?;
        // Newest first, so that the newest of several of one name is the one taken.
        for (id, fields) in cx.list(Query::kind(KIND).shelf(LIVE)).await? {
            let secret = Secret(&fields);
            let (Some(slot), Some(grant)) = (Slot::of(secret), secret.grant::<Blob>(cx.me())) else {
                continue;
            };
            let is_wanted = name.as_ref().is_none_or(|name| *name == slot.name)
                && (self.all || applies(&slot.project, &names));
            if !is_wanted {
                continue;
            }
            let present = slot.for_writing(cx).await?;
            match present.open_if_readable(cx).await? {
                Some(held) if held.id == id => taken.push(id),
                Some(held) if taken.contains(&held.id) => {}
                Some(_) if !self.replace => outcome.skipped.push(describe(cx, &slot, &id).await?),
                _ => {
                    present.release(cx).await?;
                    slot.adopt(cx, &id, &grant).await?;
                    outcome.pulled.push(describe(cx, &slot, &id).await?);
                    taken.push(id);
                }
            }
        }
        match name.filter(|_| taken.is_empty() && outcome.skipped.is_empty()) {
            Some(name) => Err(ActionError::NotFound(format!(
                "{name} has not been shared with this machine; run `belfry secrets share {name} --to MACHINE` \
                 where it is"
            ))),
            None => Ok(outcome),
        }
    }
}

/// The secrets that a machine can read, and that should be rotated when it is removed.
pub(super) async fn held_by(cx: &mut Context<'_>, machine: DeviceId) -> Result<Vec<SecretInfo>> {
    let machine = machine.to_string();
    describe_all(cx, |secret| secret.readers().contains(&&*machine)).await
}

/// The value of a preset's credential, if this machine has it and can read it.
pub(super) async fn credential(
    cx: &mut Context<'_>,
    name: &str,
    project: Option<String>,
) -> Result<Option<Value>> {
    match Slot::new(name, project)?.open_or_inherit(cx).await {
        Err(ActionError::Conflict(_)) => Ok(None),
        held => Ok(held?.map(|held| held.value)),
    }
}

/// The error says whether the secret is to be had elsewhere.
async fn find(cx: &mut Context<'_>, slot: &Slot) -> Result<Held> {
    if let Some(held) = slot.open_or_inherit(cx).await? {
        return Ok(held);
    }
    let name = slot.name.as_str();
    let known = describe_all(cx, |secret| secret.name().as_deref() == Some(name)).await?;
    let names = projects::names(cx, slot.project.as_deref()).await?;
    let (near, far): (Vec<_>, Vec<_>) = known.iter().partition(|secret| applies(&secret.project, &names));
    let advice = if near.iter().any(|secret| secret.state == SecretState::Offered) {
        "it has been shared here, so run `belfry secrets pull`".into()
    } else if let Some(machine) = near.iter().find_map(|secret| secret.machines.first()) {
        format!("{machine} has it, so run `belfry secrets share {name} --to MACHINE` there")
    } else if let Some(project) = far.iter().find_map(|secret| secret.project.as_ref()) {
        format!("the project {project} has one, which its checkouts can use, or `--project {project}`")
    } else {
        format!(
            "store it with `belfry secrets set {name}`, or ask for it with `belfry secrets request {name}`"
        )
    };
    Err(ActionError::NotFound(format!("this machine has no secret {name} here; {advice}")))
}

/// Whether a secret's scope is the account, or the project that has these names.
fn applies(scope: &Option<String>, names: &[String]) -> bool {
    scope.as_ref().is_none_or(|project| names.contains(project))
}

async fn describe_all(cx: &mut Context<'_>, wanted: impl Fn(Secret) -> bool) -> Result<Vec<SecretInfo>> {
    let mut described = Vec::new();
    for (id, fields) in cx.list(Query::kind(KIND).shelf(LIVE)).await? {
        if let Some(slot) = Slot::of(Secret(&fields)).filter(|_| wanted(Secret(&fields))) {
            described.push(describe(cx, &slot, &id).await?);
        }
    }
    // What only departed machines have is of no use to anyone.
    described.retain(|secret| secret.state != SecretState::Elsewhere || !secret.machines.is_empty());
    described.sort_by(|a, b| (&a.project, &a.name).cmp(&(&b.project, &b.name)));
    Ok(described)
}

async fn describe(cx: &mut Context<'_>, slot: &Slot, id: &str) -> Result<SecretInfo> {
    let fields = cx.fields(KIND, id).await?;
    let secret = Secret(&fields);
    let is_here = slot.document(cx).await?.as_deref() == Some(id);
    let state = match (is_here, secret.custody::<Blob>()) {
        (true, Custody::Private) => SecretState::Private,
        (true, _) => SecretState::Shared,
        (false, _) if secret.grant::<Blob>(cx.me()).is_some() => SecretState::Offered,
        (false, _) => SecretState::Elsewhere,
    };
    let mut machines = Vec::new();
    for holder in secret.readers() {
        if holder.parse().is_ok_and(|holder| cx.roster().member(holder).is_some()) {
            machines.push(devices::name(cx, holder).await?);
        }
    }
    machines.sort();
    let (name, project) = (slot.name.to_string(), slot.project.clone());
    Ok(SecretInfo { name, project, state, machines, updated_at: secret.updated_at() })
}
