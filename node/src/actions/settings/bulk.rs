//! Whole layers at a time.

use std::collections::BTreeMap;

use belfry_domain::settings::{KIND, Key, Scope, Values, file, scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Place, author, edit_layer, layer, show, this_machine};
use crate::actions::{Access, Action, ActionError, Context, Query, Result};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    /// How many keys are not as they were.
    pub changed: usize,
}

/// Gives the account's keys, with those of each project under `projects` and this machine's under `machine`.
/// With a project or a machine, gives that layer's keys alone.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Export {
    #[serde(flatten)]
    pub place: Place,
}

impl Action for Export {
    const NAME: &str = "settings.export";
    const ACCESS: Access = Access::Local;
    type Output = Values;

    async fn run(self, cx: &mut Context<'_>) -> Result<Values> {
        if let Some(scope) = self.place.named(cx).await? {
            return show(cx, &scope.id()).await;
        }
        let mut exported = Values::new();
        for scope in own_scopes(cx).await? {
            let values = show(cx, &scope.id()).await?;
            match scope {
                _ if values.is_empty() => {}
                Scope::Account => exported.extend(values),
                Scope::Project(remote) => {
                    exported.entry(PROJECTS.into()).or_default()[remote] = json!(values)
                }
                Scope::Machine(_) => drop(exported.insert(MACHINE.into(), json!(values))),
            }
        }
        Ok(exported)
    }
}

/// Sets all the keys of an export, or none of them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Import {
    /// As `settings.export` gives them, or nested.
    pub settings: Map<String, Value>,
    #[serde(flatten)]
    pub place: Place,
}

impl Action for Import {
    const NAME: &str = "settings.import";
    const ACCESS: Access = Access::Local;
    type Output = Count;

    async fn run(mut self, cx: &mut Context<'_>) -> Result<Count> {
        let mut tables = Vec::new();
        for (remote, keys) in table(PROJECTS, self.settings.shift_remove(PROJECTS))? {
            tables.push((Some(Scope::Project(remote.clone())), table(&remote, Some(keys))?));
        }
        tables.push((Some(this_machine(cx)), table(MACHINE, self.settings.shift_remove(MACHINE))?));
        tables.push((self.place.named(cx).await?, self.settings));

        let mut layers = BTreeMap::<_, Vec<_>>::new();
        let mut faults = Vec::new();
        for (named, keys) in tables {
            for entry in file::entries(&keys.into()) {
                match entry.and_then(|(key, value)| {
                    Ok((scope::for_key(&key, named.clone(), this_machine(cx))?, key, value))
                }) {
                    Ok((scope, key, value)) => layers.entry(scope).or_default().push((key, Some(value))),
                    Err(fault) => faults.push(fault.to_string()),
                }
            }
        }
        if !faults.is_empty() {
            let more = faults.len().saturating_sub(FAULTS_SHOWN);
            faults.truncate(FAULTS_SHOWN);
            faults.extend((more > 0).then(|| format!("and {more} more")));
            return Err(ActionError::Invalid(format!("nothing was imported:\n  {}", faults.join("\n  "))));
        }
        write(cx, layers).await
    }
}

/// Clears one layer, or else the account's, every project's and this machine's. Secrets and linked files stay,
/// and each key can be brought back with `settings.undo`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reset {
    #[serde(flatten)]
    pub place: Place,
}

impl Action for Reset {
    const NAME: &str = "settings.reset";
    const ACCESS: Access = Access::Local;
    type Output = Count;

    async fn run(self, cx: &mut Context<'_>) -> Result<Count> {
        let scopes = match self.place.named(cx).await? {
            Some(scope) => vec![scope],
            None => own_scopes(cx).await?,
        };
        let mut layers = BTreeMap::new();
        for scope in scopes {
            let keys = show(cx, &scope.id()).await?.into_keys().filter_map(|name| Key::parse(&name).ok());
            let cleared = keys.map(|key| (key, None)).collect();
            layers.insert(scope, cleared);
        }
        write(cx, layers).await
    }
}

async fn write(cx: &mut Context<'_>, layers: BTreeMap<Scope, Vec<(Key, Option<Value>)>>) -> Result<Count> {
    let mut changed = 0;
    for (scope, mut changes) in layers {
        let fields = layer(cx, &scope).await?;
        changes.retain(|(key, value)| scope::value(&fields, key.as_str()) != *value);
        changed += changes.len();
        let edit = scope::write(&fields, &changes, &author(cx)).map_err(ActionError::invalid)?;
        edit_layer(cx, &scope, edit).await?;
    }
    Ok(Count { changed })
}

/// Every layer but those of other machines.
async fn own_scopes(cx: &mut Context<'_>) -> Result<Vec<Scope>> {
    let projects = cx.list(Query::kind(KIND).id_prefix("project/")).await?;
    let projects = projects.iter().filter_map(|(id, _)| Scope::from_id(id));
    Ok(projects.chain([Scope::Account, this_machine(cx)]).collect())
}

fn table(name: &str, value: Option<Value>) -> Result<Map<String, Value>> {
    match value {
        Some(Value::Object(table)) => Ok(table),
        None | Some(Value::Null) => Ok(Map::new()),
        Some(_) => {
            Err(ActionError::Invalid(format!("nothing was imported: `{name}` must hold keys and values")))
        }
    }
}

const PROJECTS: &str = "projects";
const MACHINE: &str = "machine";
/// A screenful.
const FAULTS_SHOWN: usize = 20;
