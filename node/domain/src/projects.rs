//! A project's other names.
//!
//! What is filed under a project is never moved when its name changes, since a machine that is away may still
//! be writing there. Instead each name has a document that points to the others, and readers look under all.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Edit, Fields};

/// One document for each name that has, or is, a former one.
pub const KIND: &str = "project";

/// A project as one checkout knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub name: String,
    #[serde(flatten)]
    pub lineage: Lineage,
}

/// The other names under which something of a project's may be filed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lineage {
    /// Names of this very repository, such as its remote before an SSH alias is resolved.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub aliases: BTreeSet<String>,
    /// Names that other repositories may have had too, such as its folder's. These are only read.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub inherits: BTreeSet<String>,
}

impl Lineage {
    pub fn is_empty(&self) -> bool {
        self.aliases.is_empty() && self.inherits.is_empty()
    }

    /// Each document to edit, with its edit, so that every machine knows this of the project `name`.
    pub fn record<'a>(&'a self, name: &'a str) -> Vec<(&'a str, Edit)> {
        let formers = self.aliases.iter().chain(&self.inherits);
        let own = formers.fold(Edit::new(), |edit, former| edit.set(format!("{FORMERLY}{former}"), true));
        let became = Edit::new().set(format!("{BECAME}{name}"), true);
        self.aliases.iter().map(|alias| (alias.as_str(), became.clone())).chain([(name, own)]).collect()
    }
}

/// The names that a name's readers also look under.
pub fn formers(fields: &Fields) -> impl Iterator<Item = &str> {
    fields.under(FORMERLY).map(|(name, _)| name)
}

/// The name that an alias stands for. `None` if checkouts disagree, as when two machines give one SSH alias
/// to different hosts.
pub fn successor(fields: &Fields) -> Option<&str> {
    let mut successors = fields.under(BECAME).map(|(name, _)| name);
    successors.next().filter(|_| successors.next().is_none())
}

const FORMERLY: &str = "formerly/";
const BECAME: &str = "became/";
