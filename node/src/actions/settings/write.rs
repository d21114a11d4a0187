use std::{collections::BTreeSet, sync::Arc};

use belfry_domain::{
    Fields,
    settings::{Key, Scope, Settings, Source, Values, scope},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Effective, Place, author, edit_layer, is_viewer, layer, layer_for, load, parse_key};
use crate::actions::{Access, Action, ActionError, Context, Result};

/// Sets a key in one layer.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Set {
    pub key: String,
    /// Of the setting's type, or text as a person would type it.
    pub value: Value,
    /// From `settings.list`.
    pub version: Option<String>,
    #[serde(flatten)]
    pub place: Place,
}

impl Action for Set {
    const NAME: &str = "settings.set";
    const ACCESS: Access = Access::Everyone;
    type Output = Effective;

    async fn run(self, cx: &mut Context<'_>) -> Result<Effective> {
        let target = Target::find(cx, &self.key, &self.place).await?;
        let value = target.key.value(&self.value).map_err(ActionError::invalid)?;
        target.write(cx, Some(value), self.version).await
    }
}

/// Clears a key in one layer, and gives what the layers below say.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unset {
    pub key: String,
    pub version: Option<String>,
    #[serde(flatten)]
    pub place: Place,
}

impl Action for Unset {
    const NAME: &str = "settings.unset";
    const ACCESS: Access = Access::Everyone;
    type Output = Effective;

    async fn run(self, cx: &mut Context<'_>) -> Result<Effective> {
        Target::find(cx, &self.key, &self.place).await?.write(cx, None, self.version).await
    }
}

/// Takes back the last change of a key in one layer. After a conflict, that restores the loser.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Undo {
    pub key: String,
    pub version: Option<String>,
    #[serde(flatten)]
    pub place: Place,
}

impl Action for Undo {
    const NAME: &str = "settings.undo";
    const ACCESS: Access = Access::Everyone;
    type Output = Effective;

    async fn run(self, cx: &mut Context<'_>) -> Result<Effective> {
        let target = Target::find(cx, &self.key, &self.place).await?;
        target.require(self.version)?;
        let Some(edit) = scope::undo(&target.fields, &target.key, &author(cx)) else {
            return Err(ActionError::Conflict(format!(
                "`{0}` has no change to undo in the {1} layer; `belfry settings history {0}` shows where it was changed",
                target.key,
                target.scope.source().name()
            )));
        };
        edit_layer(cx, &target.scope, edit).await?;
        Ok(Effective::of(&target.key, &target.layers(cx).await?))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Elements {
    pub key: String,
    pub elements: Vec<String>,
    /// What the caller read from `.ade/ade.yaml`, to start from if no layer above it has the set.
    #[serde(default)]
    pub team: Values,
    #[serde(flatten)]
    pub place: Place,
}

/// Adds to a set, starting from the value in force at that layer.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Add {
    #[serde(flatten)]
    pub elements: Elements,
}

impl Action for Add {
    const NAME: &str = "settings.add";
    const ACCESS: Access = Access::Everyone;
    type Output = Effective;

    async fn run(self, cx: &mut Context<'_>) -> Result<Effective> {
        self.elements.combine(cx, |set, given| set | given).await
    }
}

/// Removes from a set, starting from the value in force at that layer.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Remove {
    #[serde(flatten)]
    pub elements: Elements,
}

impl Action for Remove {
    const NAME: &str = "settings.remove";
    const ACCESS: Access = Access::Everyone;
    type Output = Effective;

    async fn run(self, cx: &mut Context<'_>) -> Result<Effective> {
        self.elements.combine(cx, |set, given| set - given).await
    }
}

type Texts = BTreeSet<String>;

impl Elements {
    async fn combine(self, cx: &mut Context<'_>, combine: fn(&Texts, &Texts) -> Texts) -> Result<Effective> {
        let target = Target::find(cx, &self.key, &self.place).await?;
        let key = &target.key;
        if !key.setting().kind.is_set() {
            return Err(ActionError::Invalid(format!(
                "`{key}` is not a set; change it with `belfry settings set`"
            )));
        }
        let given = key.value(&self.elements.into()).map_err(ActionError::invalid)?;
        let (present, _) = target.layers(cx).await?.with(Source::Team, self.team).resolve(key);
        let combined = combine(&scope::elements(Some(&present)), &scope::elements(Some(&given)));
        let value = key.value(&combined.into_iter().collect()).map_err(ActionError::invalid)?;
        target.write(cx, Some(value), None).await
    }
}

/// A key in one layer, which the caller may change.
struct Target {
    key: Key,
    scope: Scope,
    fields: Arc<Fields>,
}

impl Target {
    async fn find(cx: &mut Context<'_>, typed: &str, place: &Place) -> Result<Self> {
        let key = parse_key(typed)?;
        if key.setting().guarded && is_viewer(cx) {
            return Err(ActionError::Forbidden(format!(
                "`{key}` could make a machine run something, so change it on one of the machines"
            )));
        }
        let named = place.named(cx).await?;
        let scope = layer_for(cx, &key, named)?;
        Ok(Self { fields: layer(cx, &scope).await?, key, scope })
    }

    async fn write(
        self,
        cx: &mut Context<'_>,
        value: Option<Value>,
        version: Option<String>,
    ) -> Result<Effective> {
        if scope::value(&self.fields, self.key.as_str()) != value {
            self.require(version)?;
            let edit = scope::write(&self.fields, &[(self.key.clone(), value.clone())], &author(cx));
            edit_layer(cx, &self.scope, edit.map_err(ActionError::invalid)?).await?;
        }
        Ok(match value {
            Some(value) => Effective { key: self.key.to_string(), value, source: self.scope.source() },
            None => Effective::of(&self.key, &self.layers(cx).await?),
        })
    }

    fn require(&self, version: Option<String>) -> Result<()> {
        if version.is_some_and(|seen| seen != scope::version(&self.fields, self.key.as_str())) {
            return Err(ActionError::Conflict(format!(
                "`{}` has changed since you saw it; look again",
                self.key
            )));
        }
        Ok(())
    }

    /// Its layer, over the account's.
    async fn layers(&self, cx: &mut Context<'_>) -> Result<Settings> {
        load(cx, vec![Scope::Account, self.scope.clone()]).await
    }
}
