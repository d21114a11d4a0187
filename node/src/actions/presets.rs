//! Harness presets. A viewer may list them but not change them, since a preset says where a key is sent.

use belfry_domain::presets::{Harness, KIND, Launch, Preset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, ActionError, Context, Query, Result, secrets};

/// Lists the presets, by id.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {}

impl Action for List {
    const NAME: &str = "presets.list";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<Preset>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<Preset>> {
        let documents = cx.list(Query::kind(KIND)).await?;
        let mut presets: Vec<_> = documents.iter().filter_map(|(_, fields)| Preset::read(fields)).collect();
        presets.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(presets)
    }
}

/// Shows one preset.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Show {
    pub id: String,
}

impl Action for Show {
    const NAME: &str = "presets.show";
    const ACCESS: Access = Access::Local;
    type Output = Preset;

    async fn run(self, cx: &mut Context<'_>) -> Result<Preset> {
        let preset = Preset::read(&*cx.fields(KIND, &self.id).await?);
        let id = belfry_domain::text::clip(&self.id, 64, 256);
        preset.ok_or_else(|| {
            ActionError::NotFound(format!("there is no preset `{id}`; `belfry presets list` shows them"))
        })
    }
}

/// Makes a preset, or replaces all of it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Save {
    #[serde(flatten)]
    pub preset: Preset,
}

impl Action for Save {
    const NAME: &str = "presets.save";
    const ACCESS: Access = Access::Local;
    type Output = Preset;

    async fn run(self, cx: &mut Context<'_>) -> Result<Preset> {
        let preset = self.preset.checked().map_err(ActionError::invalid)?;
        if cx.get(KIND, &preset.id).await?.is_none() && cx.count(Query::kind(KIND)).await? >= PRESETS {
            return Err(ActionError::Conflict(format!(
                "the account has {PRESETS} presets; delete one first"
            )));
        }
        cx.edit(KIND, &preset.id, preset.save()).await?;
        Ok(preset)
    }
}

/// Deletes a preset on every machine, and gives what it was.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Delete {
    pub id: String,
}

impl Action for Delete {
    const NAME: &str = "presets.delete";
    const ACCESS: Access = Access::Local;
    type Output = Preset;

    async fn run(self, cx: &mut Context<'_>) -> Result<Preset> {
        let preset = Show { id: self.id }.run(cx).await?;
        cx.delete(KIND, &preset.id).await?;
        Ok(preset)
    }
}

/// Gives the variables and arguments that launch a preset, or a bare credential, here. They hold the key.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Env {
    /// The preset.
    pub id: Option<String>,
    /// In place of a preset: the name of a secret, or of a provider.
    pub credential: Option<String>,
    /// The command that will be started, if that is known.
    pub program: Option<String>,
    /// The project in which to look for the credential first.
    pub project: Option<String>,
}

impl Action for Env {
    const NAME: &str = "presets.env";
    const ACCESS: Access = Access::Local;
    type Output = Launch;

    async fn run(self, cx: &mut Context<'_>) -> Result<Launch> {
        let preset = match (self.id, self.credential, self.program.as_deref().and_then(Harness::of_program)) {
            (Some(id), None, _) => Show { id }.run(cx).await?,
            (None, credential @ Some(_), Some(harness)) => {
                Preset { credential, ..Preset::new("credential", harness) }
                    .checked()
                    .map_err(ActionError::invalid)?
            }
            (None, Some(_), None) => {
                let harnesses = Harness::WORDS.join(", ");
                return Err(ActionError::Invalid(format!(
                    "a bare credential needs the command to be one of {harnesses}; for any other, save a preset"
                )));
            }
            _ => {
                return Err(ActionError::invalid(
                    "give a preset or a credential, not both: each is a whole setup",
                ));
            }
        };
        let secret = match &preset.credential {
            Some(name) => secrets::credential(cx, name, self.project).await?,
            None => None,
        };
        Ok(Launch::plan(&preset, secret.as_ref().map(|value| value.expose()), self.program.as_deref()))
    }
}

/// Far more than anyone picks from, and it bounds the view.
const PRESETS: u64 = 1000;
