//! Keeping secrets right as machines come, go and change identity.

use belfry_domain::secrets::{KIND, LIVE, Secret};
use belfry_sync_proto::DeviceId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{circle, requests, sealing, vault::Slot};
use crate::{
    StoreError,
    actions::{Access, Action, ActionError, Caller, Context, Query, Result},
    engine::State,
};

/// Gives each secret's present key to any holder that lacks it, as after a share and a new value made apart.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Settle {}

impl Action for Settle {
    const NAME: &str = "secrets.settle";
    const ACCESS: Access = Access::Node;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        for slot in Slot::all(cx).await? {
            slot.settle(cx).await?;
        }
        Ok(())
    }
}

/// Call before taking a roster. What a holder has signed stops counting once it is removed, and a node that only
/// runs for single commands settles at no other time.
pub(crate) async fn settle(state: &mut State) -> Result<(), StoreError> {
    let mut cx = Context::new(state, Caller::Node);
    Settle {}.run(&mut cx).await.or_else(ActionError::or_default)?;
    cx.finish().await.map(drop)
}

/// Call on taking a new roster: before anything is sent under it, and before a copied home changes identity.
pub(crate) async fn follow_roster(state: &mut State) -> Result<(), StoreError> {
    let has_unsent = state.replica.outbox.updates() > 0;
    let mut cx = Context::new(state, Caller::Node);
    let is_exposed = follow(&mut cx).await.or_else(ActionError::or_default)?;
    cx.finish().await?;
    // A change that waits may hold a key for a machine that is now removed, which could read it from the log if
    // it ever joined again. Whole documents no longer hold that key.
    if is_exposed && has_unsent {
        state.replica.owe_everything().await?;
    }
    Ok(())
}

/// Call before this machine starts an account of its own as `next`. It keeps each value, as a private secret.
pub(crate) async fn take_along(state: &mut State, next: DeviceId) -> Result<(), StoreError> {
    let mut cx = Context::new(state, Caller::Node);
    let taken = async {
        for slot in Slot::all(&mut cx).await? {
            if let Some(held) = slot.open_if_readable(&mut cx).await? {
                slot.release(&mut cx).await?;
                held.set_apart(&mut cx, next).await?;
            }
        }
        Ok(())
    };
    taken.await.or_else(ActionError::or_default)?;
    cx.finish().await.map(drop)
}

/// Says whether this machine may have sealed something to one that has been removed since.
async fn follow(cx: &mut Context<'_>) -> Result<bool> {
    if cx.state.account.ending.is_some() {
        return Ok(false);
    }
    let successor = cx.state.account.successor.as_ref().map(|successor| successor.id());
    let successor = successor.filter(|&successor| cx.roster().member(successor).is_some());
    for slot in Slot::all(cx).await? {
        if let (Some(held), Some(successor)) = (slot.settle(cx).await?, successor) {
            held.hand_over(cx, successor).await?;
        }
    }
    if !sealing::has_lost_a_recipient(cx).await? {
        return Ok(false);
    }
    let removed = circle::removed(cx);
    for (id, _) in cx.list(Query::kind(KIND).shelf(LIVE)).await? {
        for machine in &removed {
            let edit = Secret(&*cx.fields(KIND, &id).await?).shut_out(machine);
            cx.edit(KIND, &id, edit).await?;
        }
    }
    requests::drop_answers_for(cx, &removed).await?;
    Ok(true)
}
