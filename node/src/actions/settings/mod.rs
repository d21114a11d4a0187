//! Reading and changing settings.

mod bulk;
mod conflicts;
mod history;
mod read;
mod write;

use std::sync::Arc;

use belfry_domain::{
    Edit, Fields,
    settings::{KIND, Key, Scope, Settings, Values, history::Author, scope},
};
use belfry_sync_proto::Role;
use rand::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    bulk::{Count, Export, Import, Reset},
    conflicts::TellConflicts,
    history::{History, Past},
    read::{Control, Described, Effective, Get, Layers, List},
    write::{Add, Elements, Remove, Set, Undo, Unset},
};
use super::{ActionError, Caller, Context, Result, devices, projects};

/// For a read, whose layers count. For a write, the one layer to change; with neither, the account's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    /// A project's name, such as `github.com/acme/shop`.
    pub project: Option<String>,
    /// A machine's name or id. A read on a machine takes that machine's by default.
    pub machine: Option<String>,
}

/// The settings in force on this machine, for other actions to read.
pub async fn effective(cx: &mut Context<'_>, project: Option<&str>) -> Result<Settings> {
    let project = project.map(|project| Scope::Project(project.into()));
    load(cx, [Some(Scope::Account), project, Some(this_machine(cx))].into_iter().flatten().collect()).await
}

/// What watchers see of a layer.
pub(super) async fn show(cx: &mut Context<'_>, id: &str) -> Result<Values> {
    let Some(scope) = Scope::from_id(id) else { return Ok(Values::new()) };
    Ok(scope::values(&*layer(cx, &scope).await?))
}

/// A viewer's change is put down to the viewer.
pub(super) fn author(cx: &mut Context<'_>) -> Author {
    let device = if let Caller::Viewer(viewer) = cx.caller() { viewer } else { cx.me() };
    Author { machine: device.to_string(), write_id: format!("{:x}", cx.rng().next_u64()) }
}

impl Place {
    /// The replicated layers in force there, lowest first.
    async fn scopes(&self, cx: &mut Context<'_>) -> Result<Vec<Scope>> {
        let machine = match &self.machine {
            Some(typed) => Some(machine(cx, typed).await?),
            None => (!is_viewer(cx)).then(|| this_machine(cx)),
        };
        let project = self.project.clone().map(Scope::Project);
        Ok([Some(Scope::Account), project, machine].into_iter().flatten().collect())
    }

    /// The layer that it names, if it names one.
    async fn named(&self, cx: &mut Context<'_>) -> Result<Option<Scope>> {
        Ok(match (&self.project, &self.machine) {
            (Some(_), Some(_)) => return Err(ActionError::invalid("name a project or a machine, not both")),
            (Some(project), None) => Some(Scope::Project(project.clone())),
            (None, Some(typed)) => Some(machine(cx, typed).await?),
            (None, None) => None,
        })
    }
}

async fn load(cx: &mut Context<'_>, scopes: Vec<Scope>) -> Result<Settings> {
    let mut settings = Settings::default();
    for scope in scopes {
        settings = settings.with_document(scope.source(), &*layer(cx, &scope).await?);
    }
    Ok(settings)
}

/// What a layer holds. For a project, that is what is filed under all its names.
async fn layer(cx: &mut Context<'_>, scope: &Scope) -> Result<Arc<Fields>> {
    let Scope::Project(project) = scope else { return cx.fields(KIND, &scope.id()).await };
    let mut joined = Arc::<Fields>::default();
    for name in projects::names(cx, Some(project)).await? {
        let fields = cx.fields(KIND, &Scope::Project(name).id()).await?;
        joined = if joined.is_empty() { fields } else { scope::over(&joined, &fields).into() };
    }
    Ok(joined)
}

/// Makes an edit that was worked out from [`layer`].
async fn edit_layer(cx: &mut Context<'_>, scope: &Scope, edit: Edit) -> Result<()> {
    let id = match scope {
        Scope::Project(project) => Scope::Project(projects::main_name(cx, project).await?).id(),
        _ => scope.id(),
    };
    cx.edit(KIND, &id, edit).await.map(drop)
}

/// The layer that a write of `key` goes to.
fn layer_for(cx: &Context<'_>, key: &Key, named: Option<Scope>) -> Result<Scope> {
    scope::for_key(key, named, this_machine(cx)).map_err(ActionError::invalid)
}

async fn machine(cx: &mut Context<'_>, typed: &str) -> Result<Scope> {
    let (id, device) = devices::find(cx, typed).await?;
    if !cx.roster().members().any(|seat| seat.id == id && seat.member.role == Role::Machine) {
        return Err(ActionError::Invalid(format!(
            "{} is a {}; only machines have settings",
            device.name, device.kind
        )));
    }
    Ok(Scope::Machine(device.id))
}

fn this_machine(cx: &Context<'_>) -> Scope {
    Scope::Machine(cx.me().to_string())
}

fn is_viewer(cx: &Context<'_>) -> bool {
    matches!(cx.caller(), Caller::Viewer(_))
}

fn parse_key(typed: &str) -> Result<Key> {
    Key::parse(typed).map_err(ActionError::invalid)
}
