//! Commands from viewers, each of which takes effect once however often it arrives.
//!
//! A replicated ledger for each viewer holds its latest commands and their results. A command that is in the
//! ledger gets the same result again, and one that is older than all of it is refused.

use belfry_domain::{Edit, Fields, text};
use belfry_sync_proto::{DeviceId, Opened, Token, digest, limits::MAIL_BYTES};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    StoreError,
    actions::{ActionError, Caller, Context, Fault, Reply, Request},
    engine::State,
};

/// The kind of the ledger documents, whose ids are the viewers'.
pub(crate) const LEDGER: &str = belfry_domain::devices::COMMANDS_KIND;

/// Returns the result to seal for the viewer, if the command could be read.
pub(crate) async fn execute(state: &mut State, opened: &Opened) -> Result<Option<String>, StoreError> {
    let Ok(command) = serde_json::from_slice::<Command>(&opened.plaintext) else { return Ok(None) };
    let viewer = opened.author;
    let ledger = state.replica.get(&crate::Name::new(LEDGER, &viewer.to_string())).await?;
    if let Some(result) = ledger.get::<String>(&command.key()) {
        return Ok(Some(result));
    }
    if ledger.get(FORGOTTEN).is_some_and(|forgotten: u64| command.number <= forgotten) {
        let late =
            ActionError::Conflict("this command is older than many that followed it; send it again".into());
        return Ok(Some(command.result(Err(late))));
    }
    let seed = digest("belfry command seed", &[&viewer.0, &command.id.0]).0;
    let reply = match Request::parse(&command.method, &command.params, Caller::Viewer(viewer)) {
        Ok(request) => request.perform(state, Some(seed)).await?.0,
        Err(error) => Err(error),
    };
    let result = command.result(reply);
    remember(state, viewer, &ledger, &command, &result).await?;
    Ok(Some(result))
}

/// A command's method and params, unless it has been carried out.
pub(crate) async fn unperformed(
    state: &mut State,
    opened: &Opened,
) -> Result<Option<(String, Box<RawValue>)>, StoreError> {
    let Ok(command) = serde_json::from_slice::<Command>(&opened.plaintext) else { return Ok(None) };
    let ledger = state.replica.get(&crate::Name::new(LEDGER, &opened.author.to_string())).await?;
    Ok(ledger.cell(&command.key()).is_none().then_some((command.method, command.params)))
}

#[derive(Deserialize)]
struct Command {
    id: Token,
    /// Rises with each command of one viewer.
    number: u64,
    method: String,
    params: Box<RawValue>,
}

impl Command {
    /// Sorts by number.
    fn key(&self) -> String {
        format!("{DONE}{:020}/{}", self.number, self.id)
    }

    fn result(&self, reply: Reply) -> String {
        let outcome = match reply {
            // Half the limit leaves room for the sealing and for base64.
            Ok(result) if result.get().len() > MAIL_BYTES / 2 => {
                return self
                    .withheld(&format!("its result is over {} KiB; ask for less", (MAIL_BYTES / 2) >> 10));
            }
            Ok(result) => Outcome::Result(result),
            Err(error) => {
                // An error may quote the command.
                let Fault { code, message } = error.into();
                Outcome::Error(Fault { code, message: text::clip(&message, ERROR_BYTES, ERROR_BYTES).into() })
            }
        };
        self.json(outcome)
    }

    /// The command has succeeded, and the viewer cannot have its result.
    fn withheld(&self, why: &str) -> String {
        let message = format!("this was carried out, but {why}");
        self.json(Outcome::Error(Fault { code: Fault::RESULT_WITHHELD, message }))
    }

    fn json(&self, outcome: Outcome) -> String {
        serde_json::to_string(&CommandResult { id: self.id, outcome }).expect("a result is plain data")
    }
}

#[derive(Serialize)]
struct CommandResult {
    id: Token,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Result(Box<RawValue>),
    Error(Fault),
}

async fn remember(
    state: &mut State,
    viewer: DeviceId,
    ledger: &Fields,
    command: &Command,
    result: &str,
) -> Result<(), StoreError> {
    let too_long = command.withheld("its result was sent before and is too long to keep");
    let brief = if result.len() > REMEMBERED_BYTES { &too_long } else { result };
    let remembered = state.machine.thresholds.commands_remembered;
    let mut edit = Edit::new().set(command.key(), brief);
    if ledger.under(DONE).count() >= 2 * remembered {
        for (key, _) in ledger.under(DONE).take(remembered) {
            let number = key.split('/').next().and_then(|number| number.parse::<u64>().ok());
            edit = edit.forget(format!("{DONE}{key}")).set(FORGOTTEN, number.max(ledger.get(FORGOTTEN)));
        }
    }
    let mut cx = Context::new(state, Caller::Node);
    cx.edit(LEDGER, &viewer.to_string(), edit).await.or_else(ActionError::or_default)?;
    cx.finish().await.map(drop)
}

const DONE: &str = "done/";
/// The highest number that has been dropped from the ledger.
const FORGOTTEN: &str = "forgotten";
/// A longer result is remembered only as having been carried out.
const REMEMBERED_BYTES: usize = 4096;
/// Even with every byte escaped, an error is short enough to be remembered as one.
const ERROR_BYTES: usize = 600;
