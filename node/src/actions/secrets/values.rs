//! The mask that keeps this machine's secrets out of rows and notifications.

use std::sync::Arc;

use belfry_domain::{masking::Mask, secrets::KIND};

use super::vault::Slot;
use crate::actions::{Context, Result};

/// Knows every secret that this machine has, whatever its project. It is made again only when one has changed.
pub(in crate::actions) async fn mask(cx: &mut Context<'_>) -> Result<Arc<Mask>> {
    let changes = cx.state.replica.secret_changes;
    if let Some((_, mask)) = cx.state.mask.as_ref().filter(|(made_at, _)| *made_at == changes) {
        return Ok(mask.clone());
    }
    // Read together, since a hook that finds no node running does this each time.
    let (slots, mut documents) = (Slot::all(cx).await?, Vec::new());
    for slot in &slots {
        documents.extend(slot.document(cx).await?);
    }
    cx.load(KIND, &documents).await?;

    let mut values = Vec::new();
    for slot in slots {
        if let Some(held) = slot.open_if_readable(cx).await? {
            values.push((slot.name, held.value));
        }
    }
    let mask = Arc::new(Mask::new(&values));
    cx.state.mask = Some((changes, mask.clone()));
    Ok(mask)
}
