//! The project that a command is run in.

use anyhow::Result;
use belfry_node::{actions::projects::Introduce, host::checkout::Checkout};

use crate::invocation::Invocation;

/// The name of the current folder's project. The node is told its other names first, and so looks under those too.
pub(super) fn current(cli: &mut Invocation) -> Result<Option<String>> {
    let Some(checkout) = Checkout::find(".".as_ref()) else { return Ok(None) };
    let project = checkout.project();
    let name = project.name.clone();
    if !project.lineage.is_empty() {
        cli.run(Introduce { project })?;
    }
    Ok(Some(name))
}
