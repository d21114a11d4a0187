//! The member's side of pairing.

use belfry_sync_proto::{Code, Link, Role, limits};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, ActionError, Context, Result, devices, devices::Device};
use crate::sync::{Errand, NO_RELAY, RELAY_WAIT};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Invitation {
    pub link: String,
    pub code: String,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// Makes a single-use code that adds one device. It is good for ten minutes, while this node runs.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Invite {
    /// `machine`, `phone` or `browser`.
    #[schemars(with = "String")]
    pub kind: Role,
}

impl Action for Invite {
    const NAME: &str = "pairing.invite";
    const ACCESS: Access = Access::LocalPerson;
    type Output = Invitation;

    async fn run(self, cx: &mut Context<'_>) -> Result<Invitation> {
        let placement = cx.state.account.placement.as_ref();
        let relay = placement.ok_or_else(|| ActionError::Conflict(NO_RELAY.into()))?.relay.clone();
        let code = Code::random(cx.rng());
        cx.reply_after(Errand::Invite(code.clone(), self.kind), RELAY_WAIT);
        Ok(Invitation {
            code: code.to_string(),
            link: Link::Pair { relay, code }.to_string(),
            expires_at: cx.now() + limits::PAIRING_LIFETIME,
        })
    }
}

/// Returns once the device that used a code has connected and, if it is a machine, has fetched the account's
/// data. It fails after a code's lifetime.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub code: String,
}

impl Action for Wait {
    const NAME: &str = "pairing.wait";
    const ACCESS: Access = Access::LocalPerson;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let code: Code = self.code.parse().map_err(ActionError::invalid)?;
        cx.reply_after(Errand::Pair(code.mailbox()), limits::PAIRING_LIFETIME);
        Ok(())
    }
}

/// The device that a code has added, whether or not it has arrived.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Joiner {
    pub code: String,
}

impl Action for Joiner {
    const NAME: &str = "pairing.joiner";
    const ACCESS: Access = Access::LocalPerson;
    type Output = Option<Device>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Option<Device>> {
        let code: Code = self.code.parse().map_err(ActionError::invalid)?;
        let Some(joiner) = cx.state.invitations.joiner(code.mailbox()) else { return Ok(None) };
        devices::show(cx, &joiner.to_string()).await
    }
}
