//! Finding what is filed under a project, whichever of its names that has.

use belfry_domain::projects::{self, KIND, Lineage, Project};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, Context, Result};
use crate::replica::limits::ID_BYTES;

/// Tells the account a project's other names, so that every machine finds what is filed under them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Introduce {
    #[serde(flatten)]
    pub project: Project,
}

impl Action for Introduce {
    const NAME: &str = "projects.introduce";
    const ACCESS: Access = Access::Local;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        introduce(cx, Some(&self.project.name), &self.project.lineage).await
    }
}

pub(super) async fn introduce(cx: &mut Context<'_>, name: Option<&str>, lineage: &Lineage) -> Result<()> {
    let Some(name) = name.filter(|_| !lineage.is_empty()) else { return Ok(()) };
    for (id, edit) in lineage.record(name) {
        // Nothing can have been filed under a longer name, and a hook's event must not fail for it.
        if (1..=ID_BYTES).contains(&id.len()) {
            cx.edit(KIND, id, edit).await?;
        }
    }
    Ok(())
}

/// The name that stands for a project and all its aliases.
pub(super) async fn main_name(cx: &mut Context<'_>, name: &str) -> Result<String> {
    let (mut passed, mut name) = (Vec::new(), name.to_owned());
    while passed.len() < NAMES {
        let fields = cx.fields(KIND, &name).await?;
        let Some(next) = projects::successor(&fields) else { break };
        passed.push(std::mem::replace(&mut name, next.into()));
        // Two machines may each rewrite the other's address to their own.
        if let Some(start) = passed.iter().position(|earlier| *earlier == name) {
            return Ok(passed.drain(start..).min().unwrap_or(name));
        }
    }
    Ok(name)
}

/// Every name to look under for a project: the main one, then the nearer before the farther.
pub(super) async fn names(cx: &mut Context<'_>, name: Option<&str>) -> Result<Vec<String>> {
    let Some(name) = name else { return Ok(Vec::new()) };
    let mut names = vec![main_name(cx, name).await?];
    for index in 0..NAMES {
        let Some(name) = names.get(index) else { break };
        let fields = cx.fields(KIND, name).await?;
        let mut formers: Vec<_> = projects::formers(&fields).map(String::from).collect();
        formers.retain(|former| !names.contains(former));
        // A folder's bare name says least about whose a value is.
        formers.sort_by_key(|former| !former.contains('/'));
        names.extend(formers);
    }
    Ok(names)
}

/// How many names are followed further: several times what a repository gathers on all of a person's machines.
const NAMES: usize = 32;
