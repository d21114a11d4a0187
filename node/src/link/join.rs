//! The joiner's side of pairing.

use std::time::Duration;

use belfry_sync_proto::{
    Code, Introduction, Placement, Refusal, RelayAddress, RelayFrame, Roster, VERSION, Welcome,
};

use super::{LinkError, Wire};
use crate::actions::account::Join;

/// Asks the machine that showed `code` to admit this one, and asks again if the connection drops.
pub async fn knock(
    relay: &RelayAddress,
    code: &Code,
    introduction: &Introduction,
) -> Result<Join, LinkError> {
    let attempt = async || {
        let mut wire = Wire::open(relay).await?;
        if wire.challenge.version != VERSION {
            return Err(LinkError::OtherVersion(if wire.challenge.version > VERSION {
                "this machine"
            } else {
                "the relay"
            }));
        }
        let knock = code.knock(introduction, &mut rand::rng());
        wire.send(&knock).await?;
        wire.receive().await
    };
    let mut answer = attempt().await;
    for _ in 0..RETRIES {
        if !matches!(answer, Err(LinkError::Lost(_)) | Ok(RelayFrame::Refused(Refusal::Unavailable(_)))) {
            break;
        }
        tokio::time::sleep(RETRY_PAUSE).await;
        answer = attempt().await;
    }
    admission(relay, code, answer?)
}

/// Checks the relay's answer to a knock.
pub fn admission(relay: &RelayAddress, code: &Code, answer: RelayFrame) -> Result<Join, LinkError> {
    let (welcome, roster) = match answer {
        RelayFrame::Admitted { welcome, roster } => {
            (welcome, Roster::try_from(roster).map_err(LinkError::lost)?)
        }
        RelayFrame::Refused(refusal) => return Err(refusal.into()),
        _ => return Err(LinkError::lost("the relay sent a frame out of order")),
    };
    match code.open_welcome(&welcome, &roster).ok_or(Refusal::InviterAbsent)? {
        Welcome::Admitted { placement, signup, .. } => {
            // The address in the link is known to work from here.
            Ok(Join {
                roster,
                placement: Placement { relay: relay.clone(), ..placement },
                signup,
                invitation: Some(code.mailbox()),
            })
        }
        Welcome::Declined { reason } => Err(LinkError::Declined(reason)),
    }
}

/// Few, since a person is waiting and can run the command again.
const RETRIES: usize = 2;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
