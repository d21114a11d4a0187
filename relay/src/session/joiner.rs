//! A device that is not yet a member: it knocks, and waits for the inviter's answer.

use std::time::Duration;

use belfry_sync_proto::{AccountId, Blob, DeviceId, Mail, Refusal, RelayFrame, Token, limits::MAIL_BYTES};

use super::{End, Event, Input, Step, Topics, after, at_most, malformed};
use crate::store::{Db, StoreError};

pub(super) struct Joiner {
    account: AccountId,
    mailbox: Token,
    /// Tells this knock from the same device's later ones.
    knocker: Token,
    pub(super) deadline: i64,
}

impl Joiner {
    pub(super) async fn knock(
        step: &mut Step<'_>,
        mailbox: Token,
        device: DeviceId,
        introduction: Blob,
    ) -> Result<Self, End> {
        at_most(MAIL_BYTES, introduction.len(), "bytes in an introduction")?;
        let account =
            step.store().db().await?.invitation(mailbox).await?.ok_or(Refusal::UnknownCode)?.account;
        let joiner = Self { account, mailbox, knocker: step.fresh, deadline: after(step.now, ANSWER_WAIT) };
        let mut db = step.store().begin().await?;
        let outcome = joiner.claim(step, &mut db, device, introduction).await;
        db.finish(outcome).await?;
        step.subscribe(account);
        step.publish(account, Topics::INBOX);
        Ok(joiner)
    }

    pub(super) async fn handle(&self, step: &mut Step<'_>, input: Input) -> Result<(), End> {
        match input {
            Input::Frame(_) => return Err(malformed("a frame followed the knock")),
            Input::Event(Event::Appended(_) | Event::Head(_)) => return Ok(()),
            _ => {}
        }
        let mut db = step.store().db().await?;
        let invitation = db.invitation(self.mailbox).await?.ok_or(Refusal::InviterAbsent)?;
        let Some(answer) = invitation.answer else {
            return if step.now < self.deadline { Ok(()) } else { Err(Refusal::InviterAbsent.into()) };
        };
        let account = db.account(self.account).await?.ok_or(Refusal::AccountDeleted)?;
        let roster = step.store().roster(&mut db, &account).await?.ok_or(Refusal::AccountDeleted)?;
        let roster = roster.records().iter().take(answer.roster_length as usize).cloned().collect();
        step.send(RelayFrame::Admitted { welcome: answer.welcome, roster });
        Err(End::Quietly)
    }

    /// Takes the knock back, so that an inviter that returns later does not add a device that has given up.
    pub(super) async fn leave(self, step: &mut Step<'_>) -> Result<(), StoreError> {
        let mut db = step.store().begin().await?;
        let outcome = async {
            db.lock_account(self.account).await?;
            match db.invitation(self.mailbox).await? {
                Some(invitation) if invitation.knocker == Some(self.knocker) => {
                    db.collect_mail(self.account, invitation.inviter, self.mailbox).await
                }
                _ => Ok(()),
            }
        }
        .await;
        db.finish(outcome).await
    }

    /// Gives the code to the first device that knocks. If its connection drops, that device may knock again.
    async fn claim(
        &self,
        step: &Step<'_>,
        db: &mut Db<'_>,
        device: DeviceId,
        introduction: Blob,
    ) -> Result<(), End> {
        let account = db.lock_account(self.account).await?.ok_or(Refusal::UnknownCode)?;
        let invitation = db.invitation(self.mailbox).await?.ok_or(Refusal::UnknownCode)?;
        let roster = step.store().roster(db, &account).await?.ok_or(Refusal::UnknownCode)?;
        let is_former = roster.removed().contains(&device) || db.is_given_up(self.account, device).await?;
        if invitation.used && (invitation.device != Some(device) || is_former) {
            return Err(Refusal::UsedCode.into());
        } else if step.now >= invitation.expires_at {
            return Err(Refusal::ExpiredCode.into());
        } else if is_former {
            return Err(Refusal::FormerMember.into());
        }
        db.use_invitation(self.mailbox, device, self.knocker).await?;
        if invitation.answer.is_none() {
            db.post(self.account, self.mailbox, (None, Some(invitation.inviter)), &Mail::Knock(introduction))
                .await?;
        }
        Ok(())
    }
}

/// Long enough for an inviter to notice a dead connection and make a new one.
const ANSWER_WAIT: Duration = Duration::from_secs(30);
