//! The one door to every action: finds it by name, decides whether the caller may use it, and runs it.

use std::time::Duration;

use belfry_domain::redaction::redact_params;
use belfry_sync_proto::DeviceId;
use futures_util::future::BoxFuture;
use rand::{SeedableRng, rngs::StdRng};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{ACTIONS, Action, ActionError, Context, Reply, Result, secrets};
use crate::{Name, StoreError, engine::State, sync::Errand};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// The user, at this machine's terminal or in its browser.
    Person,
    /// A process that says it belongs to a coding agent.
    Agent,
    /// A phone or remote browser.
    Viewer(DeviceId),
    /// The node's own tasks.
    Node,
}

/// Who may call an action. The node's own tasks may call any.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    /// Any process on this machine, and any phone or browser.
    Everyone,
    /// The same, but no agent.
    People,
    /// Any process on this machine.
    Local,
    /// A process on this machine that is not an agent.
    LocalPerson,
    /// Only a phone or remote browser.
    Viewers,
    /// Only the node's own tasks.
    Node,
}

/// An action, as the table of them holds it.
pub struct Listing {
    pub name: &'static str,
    pub access: Access,
    /// The schema of its params, whose description is the action's.
    pub params: fn(&mut SchemaGenerator) -> Schema,
    pub output: fn(&mut SchemaGenerator) -> Schema,
    parse: fn(&str) -> serde_json::Result<Box<dyn Parsed>>,
}

impl Listing {
    pub(super) const fn of<A: Action>() -> Self {
        Self {
            name: A::NAME,
            access: A::ACCESS,
            params: A::json_schema,
            output: SchemaGenerator::subschema_for::<A::Output>,
            parse: |params| Ok(Box::new(serde_json::from_str::<A>(params)?)),
        }
    }
}

/// A call that is well formed and allowed.
pub(crate) struct Request {
    action: Box<dyn Parsed>,
    caller: Caller,
}

impl Request {
    pub(crate) fn parse(method: &str, params: &RawValue, caller: Caller) -> Result<Self> {
        let listing = ACTIONS.iter().find(|listing| listing.name == method);
        let listing =
            listing.ok_or_else(|| ActionError::Unknown(belfry_domain::text::clip(method, 64, 256).into()))?;
        if let Some(reason) = refusal(listing.access, caller) {
            return Err(ActionError::Forbidden(format!("`{method}` {reason}")));
        }
        tracing::debug!(method, ?caller, "call");
        tracing::trace!(method, params = %redact_params(method, &serde_json::from_str(params.get()).unwrap_or_default()));
        let action = (listing.parse)(params.get());
        let action =
            action.map_err(|error| ActionError::Invalid(format!("bad params for `{method}`: {error}")))?;
        Ok(Self { action, caller })
    }

    pub(crate) fn subject(&self) -> Option<Name> {
        self.action.subject().map(|(kind, id)| Name::new(kind, id))
    }

    /// With a `seed`, the action's randomness comes from it alone.
    pub(crate) async fn perform(
        self,
        state: &mut State,
        seed: Option<[u8; 32]>,
    ) -> Result<(Reply, Option<(Errand, Duration)>), StoreError> {
        let unseeded = seed.map(|seed| std::mem::replace(&mut state.rng, StdRng::from_seed(seed)));
        let mut cx = Context::new(state, self.caller);
        let outcome = match self.action.run(&mut cx).await {
            Ok(output) => (Ok(output), cx.finish().await?),
            Err(error) => (Err(error.unless_store()?), None),
        };
        if let Some(rng) = unseeded {
            state.rng = rng;
        }
        Ok(outcome)
    }
}

trait Parsed: Send {
    fn subject(&self) -> Option<(&'static str, &str)>;

    fn run<'a>(self: Box<Self>, cx: &'a mut Context<'_>) -> BoxFuture<'a, Reply>;
}

impl<A: Action> Parsed for A {
    fn subject(&self) -> Option<(&'static str, &str)> {
        Action::subject(self)
    }

    fn run<'a>(mut self: Box<Self>, cx: &'a mut Context<'_>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            for text in self.texts() {
                secrets::mask(cx).await?.apply_in_place(text);
            }
            Ok(to_raw_value(&Action::run(*self, cx).await?).expect("an output is plain data"))
        })
    }
}

fn refusal(access: Access, caller: Caller) -> Option<&'static str> {
    match (access, caller) {
        (_, Caller::Node) | (Access::Viewers, Caller::Viewer(_)) => None,
        (Access::Node, _) => Some("is only for the node itself"),
        (Access::Viewers, _) => Some("is only for a paired phone or browser"),
        (Access::Local | Access::LocalPerson, Caller::Viewer(_)) => {
            Some("cannot be done from a phone or remote browser; do it on one of the machines")
        }
        (Access::People | Access::LocalPerson, Caller::Agent) => Some(
            "is a person's decision, and this process counts as an agent because its environment names a \
             chat; ask the user to do it in a terminal of their own",
        ),
        _ => None,
    }
}
