//! Pairing codes that this node has shown, from the invitation to the joiner's arrival. They end when the node does.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use belfry_domain::devices::Arrival;
use belfry_sync_proto::{
    Blob, Code, DeviceFrame, DeviceId, Introduction, Member, Role, Token, Welcome, limits,
};

use super::arrival;
use crate::{
    StoreError,
    actions::{ActionError, Caller, Context, devices},
    engine::State,
};

#[derive(Default)]
pub(crate) struct Invitations(BTreeMap<Token, Invitation>);

struct Invitation {
    code: Code,
    role: Role,
    expires: Duration,
    stage: Stage,
}

enum Stage {
    Open,
    /// Waiting for the roster to take the device.
    Knocked(Introduction),
    /// Waiting to tell the device why not.
    Refused(String),
    /// The code is this device's alone. It has yet to arrive, and may knock again.
    Claimed(DeviceId),
    Over(Result<DeviceId, String>),
}

impl Invitations {
    /// The device that has used the code, whether or not it has arrived.
    pub(crate) fn joiner(&self, mailbox: Token) -> Option<DeviceId> {
        match &self.0.get(&mailbox)?.stage {
            Stage::Claimed(device) | Stage::Over(Ok(device)) => Some(*device),
            _ => None,
        }
    }

    pub(super) fn open(&mut self, code: Code, role: Role, uptime: Duration) {
        self.0.retain(|_, invitation| uptime < invitation.expires + limits::PAIRING_LIFETIME);
        let invitation =
            Invitation { role, expires: uptime + limits::PAIRING_LIFETIME, stage: Stage::Open, code };
        self.0.insert(invitation.code.mailbox(), invitation);
    }

    /// `None` until the joiner has arrived, or never will.
    pub(super) fn outcome(&self, mailbox: Token) -> Option<Result<DeviceId, String>> {
        match self.0.get(&mailbox).map(|invitation| &invitation.stage) {
            Some(Stage::Over(outcome)) => Some(outcome.clone()),
            Some(_) => None,
            None => Some(Err("this node does not know that code; run `belfry pair` again".into())),
        }
    }

    /// On a new connection the relay repeats the knock of any joiner that is still there, and no other is added.
    pub(super) fn await_knocks(&mut self) {
        for invitation in self.0.values_mut() {
            if let Stage::Knocked(introduction) = &invitation.stage {
                invitation.stage = Stage::Claimed(introduction.member.id());
            }
        }
    }

    pub(super) fn candidates(&self) -> impl Iterator<Item = Member> {
        self.0.values().filter_map(|invitation| match &invitation.stage {
            Stage::Knocked(introduction) => Some(introduction.member),
            _ => None,
        })
    }

    pub(super) fn decline(&mut self, device: DeviceId, reason: &impl Display) {
        for invitation in self.0.values_mut() {
            if matches!(&invitation.stage, Stage::Knocked(introduction) if introduction.member.id() == device)
            {
                invitation.stage = Stage::Refused(reason.to_string());
            }
        }
    }
}

impl Invitation {
    fn is_for(&self, role: Role) -> bool {
        (role == Role::Machine) == (self.role == Role::Machine)
    }
}

pub(super) fn knocked(state: &mut State, mailbox: Token, sealed: &[u8]) {
    let Some(invitation) = state.invitations.0.get_mut(&mailbox) else {
        // The code was shown before a restart. An empty welcome ends the joiner's wait.
        return state.send(DeviceFrame::Admit { mailbox, welcome: Blob::default() });
    };
    invitation.stage = match (&invitation.stage, invitation.code.open_introduction(sealed)) {
        (Stage::Knocked(_) | Stage::Refused(_), _) => return,
        // The mail has come again, so the knock or its answer was lost with a connection.
        (Stage::Claimed(device), Some(again))
            if again.member.id() == *device && invitation.is_for(again.member.role) =>
        {
            Stage::Knocked(again)
        }
        (Stage::Claimed(_) | Stage::Over(_), _) => {
            return state.send(DeviceFrame::Admit { mailbox, welcome: Blob::default() });
        }
        (Stage::Open, None) => {
            Stage::Refused("the other device did not have the right code; pair again".into())
        }
        _ if state.uptime > invitation.expires => {
            Stage::Refused(belfry_sync_proto::Refusal::ExpiredCode.to_string())
        }
        (Stage::Open, Some(introduction)) if !invitation.is_for(introduction.member.role) => {
            let (wanted, given) = (introduction.member.role.as_str(), invitation.role.as_str());
            Stage::Refused(format!(
                "that code was for a {given}; run `belfry pair {wanted}` for one that adds a {wanted}"
            ))
        }
        (Stage::Open, Some(introduction)) => Stage::Knocked(introduction),
    };
}

/// Returns the answer to each knock whose fate is known.
pub(super) async fn answers(state: &mut State) -> Result<Vec<DeviceFrame>, StoreError> {
    follow_joiners(state).await?;
    let State { account, invitations, rng, .. } = state;
    let (roster, mut answers) = (&account.roster, Vec::new());
    for (&mailbox, invitation) in &mut invitations.0 {
        let (welcome, outcome) = match (&invitation.stage, &account.placement) {
            (Stage::Refused(reason), _) => {
                (Welcome::Declined { reason: reason.clone() }, Err(reason.clone()))
            }
            (Stage::Knocked(introduction), Some(placement))
                if roster.member(introduction.member.id()).is_some() =>
            {
                let welcome = Welcome::Admitted {
                    roster_length: roster.length(),
                    roster_head: roster.head_at(roster.length()).expect("a roster has a head"),
                    placement: placement.clone(),
                    signup: account.signup.filter(|_| invitation.role == Role::Machine),
                };
                (welcome, Ok(introduction.clone()))
            }
            _ => continue,
        };
        invitation.stage = match &outcome {
            Ok(introduction) => Stage::Claimed(introduction.member.id()),
            Err(reason) => Stage::Over(Err(reason.clone())),
        };
        answers.push((mailbox, invitation.code.seal_welcome(&welcome, rng), outcome.ok()));
    }
    let mut frames = Vec::new();
    for (mailbox, welcome, admitted) in answers {
        if let Some(introduction) = admitted {
            let mut cx = Context::new(state, Caller::Node);
            devices::added(&mut cx, &introduction).await.or_else(ActionError::or_default)?;
            cx.finish().await?;
        }
        frames.push(DeviceFrame::Admit { mailbox, welcome });
    }
    Ok(frames)
}

/// Ends each pairing whose device has arrived, or has been taken off the roster.
async fn follow_joiners(state: &mut State) -> Result<(), StoreError> {
    let claims = state.invitations.0.iter().filter_map(|(&mailbox, invitation)| match invitation.stage {
        Stage::Claimed(device) => Some((mailbox, device, invitation.role)),
        _ => None,
    });
    for (mailbox, device, role) in claims.collect::<Vec<_>>() {
        let outcome = match arrival::progress(state, device).await? {
            Arrival::Joined => Ok(device),
            Arrival::Connected if role != Role::Machine => Ok(device),
            _ if state.account.is_rid_of(device) => {
                Err("the other device never finished joining, and has been struck off; pair again".into())
            }
            _ => continue,
        };
        state.invitations.0.entry(mailbox).and_modify(|invitation| invitation.stage = Stage::Over(outcome));
    }
    Ok(())
}
