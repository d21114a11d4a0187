//! Joining, leaving and moving an account.

use belfry_sync_proto::{Code, Introduction, Link, Placement, RelayAddress, Role, Roster, Token};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Access, Action, ActionError, Context, Result, devices};
use crate::sync::{Errand, RELAY_WAIT};

/// What this machine would tell an account that it asks to join. Fails if it must leave its own first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Candidate {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Candidacy(#[schemars(with = "Value")] pub Introduction);

impl Action for Candidate {
    const NAME: &str = "account.candidate";
    const ACCESS: Access = Access::LocalPerson;
    type Output = Candidacy;

    async fn run(self, cx: &mut Context<'_>) -> Result<Candidacy> {
        ensure_free(cx)?;
        let name = devices::name(cx, &cx.me().to_string()).await?;
        let member = cx.identity().member(Role::Machine);
        Ok(Candidacy(Introduction { member, name, platform: cx.state.machine.platform.clone() }))
    }
}

/// Enters an account that has admitted this machine. Its rows come along, and its settings fill only the keys
/// that the account has not set.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Join {
    #[schemars(with = "Value")]
    pub roster: Roster,
    #[schemars(with = "Value")]
    pub placement: Placement,
    #[schemars(with = "Option<String>")]
    pub signup: Option<Token>,
    /// The mailbox of the code that admitted it.
    #[schemars(with = "Option<String>")]
    pub invitation: Option<Token>,
}

impl Action for Join {
    const NAME: &str = "account.join";
    const ACCESS: Access = Access::LocalPerson;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        ensure_free(cx)?;
        if self.roster.member(cx.me()).is_none_or(|member| member.role != Role::Machine) {
            return Err(ActionError::invalid("that account has not admitted this machine"));
        }
        cx.reply_after(Errand::Join(self.into()), RELAY_WAIT);
        Ok(())
    }
}

/// Whether this code has admitted this machine to its account, so that a join with it has only to be finished.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JoinedWith {
    pub code: String,
}

impl Action for JoinedWith {
    const NAME: &str = "account.joinedWith";
    const ACCESS: Access = Access::LocalPerson;
    type Output = bool;

    async fn run(self, cx: &mut Context<'_>) -> Result<bool> {
        let code: Code = self.code.parse().map_err(ActionError::invalid)?;
        Ok(cx.state.account.invitation == Some(code.mailbox()))
    }
}

/// Returns once this machine's join is over: it has the account's data, and the relay has its own.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Arrive {}

impl Action for Arrive {
    const NAME: &str = "account.arrive";
    const ACCESS: Access = Access::LocalPerson;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        cx.reply_after(Errand::Arrive, RELAY_WAIT);
        Ok(())
    }
}

/// Takes this machine out of its account. It keeps its data, in a new account of its own.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Leave {
    /// Leave without telling the relay. The other devices must then remove this one themselves.
    #[serde(default)]
    pub offline: bool,
}

impl Action for Leave {
    const NAME: &str = "account.leave";
    const ACCESS: Access = Access::LocalPerson;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let account = &cx.state.account;
        let errand = if self.offline || account.ending.is_some() || account.placement.is_none() {
            Errand::StartAfresh
        } else if account.host() == Some(cx.me()) && !account.is_last_machine() {
            let advice =
                "this machine runs the account's relay; move the account with `belfry relay use LINK` first";
            return Err(ActionError::Conflict(advice.into()));
        } else {
            Errand::Leave
        };
        cx.reply_after(errand, RELAY_WAIT);
        Ok(())
    }
}

/// Deletes the account from its relay. Every machine keeps its data.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Delete {}

impl Action for Delete {
    const NAME: &str = "account.delete";
    const ACCESS: Access = Access::LocalPerson;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        cx.reply_after(Errand::DeleteAccount, RELAY_WAIT);
        Ok(())
    }
}

/// Moves the account to a relay, or points this machine at where it has moved.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UseRelay {
    /// The relay's sign-up link.
    pub link: String,
}

impl Action for UseRelay {
    const NAME: &str = "relay.use";
    const ACCESS: Access = Access::LocalPerson;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let (relay, signup) = signup_link(&self.link)?;
        let account = &cx.state.account;
        let moves = match &account.placement {
            Some(present) if present.relay == relay => present.moves,
            Some(present) => present.moves + 1,
            None => 0,
        };
        cx.reply_after(Errand::Move(Placement { relay, host: None, moves }, signup), RELAY_WAIT);
        Ok(())
    }
}

/// Tells the engine of the relay that runs in its own process.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub link: String,
}

impl Action for Host {
    const NAME: &str = "relay.host";
    const ACCESS: Access = Access::Node;
    type Output = ();

    async fn run(self, cx: &mut Context<'_>) -> Result<()> {
        let (relay, signup) = signup_link(&self.link)?;
        let account = &mut cx.state.account;
        if account.placement.is_none() || account.host() == Some(account.me()) {
            let moves = account.placement.as_ref().map_or(0, |placement| placement.moves);
            account.placement = Some(Placement { relay, host: Some(account.me()), moves });
            (account.signup, account.hosting) = (Some(signup), true);
            cx.state.save_account();
        }
        Ok(())
    }
}

fn signup_link(link: &str) -> Result<(RelayAddress, Token)> {
    match link.parse().map_err(ActionError::invalid)? {
        Link::Signup { relay, token } => Ok((relay, token)),
        Link::Pair { .. } => {
            Err(ActionError::invalid("that is a pairing link; run `belfry join LINK` with it"))
        }
    }
}

fn ensure_free(cx: &Context<'_>) -> Result<()> {
    if cx.state.account.is_alone() {
        return Ok(());
    }
    let advice =
        "this machine is in an account with other devices; run `belfry account leave` before joining another";
    Err(ActionError::Conflict(advice.into()))
}
