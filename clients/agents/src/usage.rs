//! What `hooks install --usage` adds: reading a chat's cost, and refusing a turn at the monthly cap.

use belfry_domain::usage::Usd;
use jsonc_parser::{cst::CstObject, json};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Agent,
    config::{Error, Hook, string_value},
    input,
    payload::text,
    repeats::{self, copies},
};

/// All that one chat has cost so far.
#[derive(Debug, PartialEq)]
pub struct Cost {
    pub chat: String,
    pub provider: Option<String>,
    pub total: Usd,
}

impl Agent {
    /// Reads the input of Claude Code's status line, or OpenCode's `session.updated`.
    pub fn cost(self, input: &[u8]) -> Option<Cost> {
        let input: Value = input::parse(input)?;
        let info = &input["properties"]["info"];
        let (chat, provider, total) = match self {
            Self::Claude => {
                (&input["session_id"], Some("anthropic".into()), &input["cost"]["total_cost_usd"])
            }
            Self::OpenCode => (&info["id"], text(&info["model"]["providerID"]), &info["cost"]),
            Self::Codex | Self::Gemini => return None,
        };
        Some(Cost { chat: text(chat)?, provider, total: Usd::deserialize(total).ok()? })
    }

    /// Whether this call of a hook can stop a turn before it begins.
    pub fn begins_turn(self, input: &[u8]) -> bool {
        let (field, event) = match self {
            Self::Claude | Self::Codex => ("hook_event_name", "UserPromptSubmit"),
            Self::Gemini => ("hook_event_name", "BeforeAgent"),
            Self::OpenCode => ("type", "chat.message"),
        };
        input::parse::<Value>(input).is_some_and(|input| input[field] == event)
    }

    /// What the hook prints to stop that turn.
    pub fn refusal(self, reason: &str) -> Value {
        let decision = if self == Self::Gemini { "deny" } else { "block" };
        serde_json::json!({ "decision": decision, "reason": reason })
    }
}

/// Puts Belfry in Claude Code's status line. The person's own command stays in the line, behind a pipe that passes
/// its input on.
pub(crate) fn join_status_line(settings: &CstObject, hook: &Hook) -> Result<(), Error> {
    repeats::refuse(settings, STATUS_LINE)?;
    let belfry = hook.shell_words();
    let Some(line) = settings.get(STATUS_LINE) else {
        let command = format!("{belfry}{ALONE}");
        settings.append(STATUS_LINE, json!({ "type": "command", "command": command }));
        return Ok(());
    };
    let property = line.object_value().and_then(|line| line.get("command"));
    let property = property.ok_or(Error::Shape(format!("{STATUS_LINE:?}")))?;
    let command = string_value(&property);
    let wanted = match command.as_deref().filter(|command| !command.ends_with(ALONE)) {
        Some(command) => format!("{belfry}{PIPED}{}{PIPED_END}", piped_to(command).unwrap_or(command)),
        None => format!("{belfry}{ALONE}"),
    };
    if command.as_ref() != Some(&wanted) {
        property.set_value(wanted.into());
    }
    Ok(())
}

/// Takes Belfry out of the status line, and says whether it was there.
pub(crate) fn leave_status_line(settings: &CstObject) -> bool {
    let mut was_there = false;
    for line in copies(settings, STATUS_LINE) {
        let Some(object) = line.object_value() else { continue };
        let properties = copies(&object, "command");
        for property in &properties {
            let command = string_value(property).unwrap_or_default();
            match piped_to(&command) {
                Some(theirs) => property.set_value(theirs.into()),
                None if !command.ends_with(ALONE) => continue,
                None if properties.len() > 1 => property.clone().remove(),
                None => line.clone().remove(),
            }
            was_there = true;
        }
    }
    was_there
}

/// The person's own command, if Belfry stands before it.
fn piped_to(command: &str) -> Option<&str> {
    command.split_once(PIPED)?.1.strip_suffix(PIPED_END)
}

const STATUS_LINE: &str = "statusLine";
const ALONE: &str = " usage report claude";
/// The line breaks keep a comment or a `;` in the person's command from reaching the parentheses.
const PIPED: &str = " usage report claude --pass | (\n";
const PIPED_END: &str = "\n)";

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(usage: bool) -> Hook {
        Hook { program: "/bin/belfry".into(), home: None, usage }
    }

    #[test]
    fn the_persons_status_line_is_kept_and_put_back() {
        let theirs =
            r#"{ "statusLine": { "type": "command", "command": "jq -r '.cwd' # \"mine\"", "padding": 0 } }"#;
        let theirs = format!("{:#}\n", serde_json::from_str::<Value>(theirs).unwrap());
        for (before, command) in [
            (&*theirs, "/bin/belfry usage report claude --pass | (\njq -r '.cwd' # \"mine\"\n)"),
            ("{\n  \"theme\": \"dark\"\n}\n", "/bin/belfry usage report claude"),
        ] {
            let installed = Agent::Claude.install(before, &hook(true)).unwrap();
            assert_eq!(serde_json::from_str::<Value>(&installed).unwrap()["statusLine"]["command"], command);
            assert_eq!(Agent::Claude.install(&installed, &hook(true)).unwrap(), installed);
            assert_eq!(Agent::Claude.uninstall(&installed).unwrap().unwrap(), before);
        }
    }

    #[test]
    fn usage_is_on_only_where_it_was_chosen() {
        for agent in Agent::ALL {
            let (with, without) =
                (agent.install("", &hook(true)).unwrap(), agent.install("", &hook(false)).unwrap());
            assert!(agent.tracks_usage(&with) && !agent.tracks_usage(&without));
            assert_eq!(agent.install(&with, &hook(false)).unwrap(), without);
        }
    }

    #[test]
    fn reads_a_total_that_was_summed_in_floating_point() {
        let input = br#"{"session_id": "chat", "cost": {"total_cost_usd": 0.07200000000000001}}"#;
        assert_eq!(Agent::Claude.cost(input).unwrap().total.to_string(), "$0.072");
        assert_eq!(Agent::Claude.cost(br#"{"session_id": "chat", "cost": {"total_cost_usd": -1}}"#), None);
    }
}
