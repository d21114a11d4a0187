//! Mail that the relay has handed to this machine. It waits until the machine has caught up, so that a command
//! meets the state that its sender saw, and is acknowledged in the same entry as its effects.

use belfry_sync_proto::{Mail, Opened, Purpose, Sealed};

use super::{arrival, pairing, removal, session::Session};
use crate::{
    StoreError,
    actions::{ActionError, Caller, Context},
    alerts,
    engine::State,
    viewers,
};

impl Session {
    pub(super) async fn answer_mail(&mut self, state: &mut State) -> Result<(), StoreError> {
        let mut handled = Vec::new();
        for (id, mail) in std::mem::take(&mut self.mail) {
            let mut result = None;
            match mail {
                Mail::Knock(introduction) => {
                    // The welcome ends this mail.
                    pairing::knocked(state, id, &introduction);
                    continue;
                }
                Mail::Result(_) => continue,
                Mail::Command(command) => match self.open_command(state, &command) {
                    Some(command) if state.account.shuns(command.author) => {
                        removal::drop_command(state, &command).await?;
                    }
                    Some(command) => result = viewers::execute(state, &command).await?,
                    None => {}
                },
                Mail::Dropped(command) => {
                    if let Some(command) = self.open_command(state, &command) {
                        removal::reopen(state, command.author);
                        removal::drop_command(state, &command).await?;
                    }
                }
                Mail::Departure(departure) => removal::take_departure(state, &departure),
                Mail::Absent(device) => arrival::strike_off(state, device).await?,
                Mail::Outcomes(outcomes) => {
                    let mut cx = Context::new(state, Caller::Node);
                    for outcome in outcomes {
                        alerts::record(&mut cx, outcome).await.or_else(ActionError::or_default)?;
                    }
                    cx.finish().await?;
                }
            }
            handled.push((id, result));
        }
        state.replica.seal_with(handled);
        Ok(())
    }

    fn open_command(&self, state: &State, command: &Sealed) -> Option<Opened> {
        command.open(Purpose::Command, &state.account.roster, self.keys.as_ref()?).ok()
    }
}
