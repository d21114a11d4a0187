//! Keys that a JSON object has more than once. Claude Code and Gemini CLI read only the last, and Codex may refuse
//! the whole file.

use std::collections::BTreeSet;

use jsonc_parser::cst::{CstNode, CstObject, CstObjectProp};

use crate::config::Error;

/// Every property of this name, first to last.
pub(crate) fn copies(object: &CstObject, name: &str) -> Vec<CstObjectProp> {
    let mut properties = object.properties();
    properties.retain(|property| property.decoded_name().as_deref() == Some(name));
    properties
}

/// Fails if the setting `name`, or any key inside it, is given twice. Only its owner can say which is meant.
pub(crate) fn refuse(settings: &CstObject, name: &str) -> Result<(), Error> {
    refuse_among(copies(settings, name))
}

fn refuse_among(properties: Vec<CstObjectProp>) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    for property in properties {
        let key = property.decoded_name().unwrap_or_default();
        if !seen.insert(key.clone()) {
            return Err(Error::Repeated { key, line: line_of(&property.into()) });
        }
        property.value().iter().try_for_each(refuse_inside)?;
    }
    Ok(())
}

fn refuse_inside(value: &CstNode) -> Result<(), Error> {
    match value.as_object() {
        Some(object) => refuse_among(object.properties()),
        None => value.children().iter().try_for_each(refuse_inside),
    }
}

fn line_of(node: &CstNode) -> usize {
    let path = node.ancestors().map(CstNode::from).chain([node.clone()]);
    let before = path.flat_map(|step| Vec::from_iter(step.previous_siblings()));
    1 + before.map(|node| node.to_string().matches('\n').count()).sum::<usize>()
}
