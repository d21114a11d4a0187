//! Each agent's settings with and without Belfry's hooks. Whatever else they hold, comments too, is kept.

use std::path::{Path, PathBuf};

use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
    json,
};

use crate::{
    Agent, codex,
    repeats::{self, copies},
    usage,
};

/// How an agent is to start the hook.
#[derive(Clone, Debug)]
pub struct Hook {
    pub program: String,
    /// `BELFRY_HOME`, when it is not the default: agents do not all pass their environment on.
    pub home: Option<String>,
    /// Whether to record costs, and refuse turns at the monthly cap.
    pub usage: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is not valid JSON: {0}")]
    Syntax(String),
    #[error("{0} has the wrong type")]
    Shape(String),
    #[error("line {line} gives {key:?} a second time, and the agent will not read both; merge the two")]
    Repeated { key: String, line: usize },
    #[error("it holds a plugin that Belfry did not write")]
    Foreign,
}

impl Agent {
    /// The folder of its settings for this user. `var` reads the environment.
    pub fn folder(self, home: &Path, var: impl Fn(&str) -> Option<PathBuf>) -> PathBuf {
        match self {
            Self::Claude => var("CLAUDE_CONFIG_DIR").unwrap_or_else(|| home.join(".claude")),
            Self::Codex => var("CODEX_HOME").unwrap_or_else(|| home.join(".codex")),
            Self::Gemini => var("GEMINI_CLI_HOME").unwrap_or_else(|| home.into()).join(".gemini"),
            Self::OpenCode => var("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("opencode"),
        }
    }

    /// The file in that folder that holds the hooks.
    pub fn file(self) -> &'static str {
        match self {
            Self::Claude | Self::Gemini => "settings.json",
            Self::Codex => "hooks.json",
            Self::OpenCode => "plugins/belfry.js",
        }
    }

    /// The file's text with the hooks in it. Hooks that are there already are brought up to date in place.
    pub fn install(self, text: &str, hook: &Hook) -> Result<String, Error> {
        if self == Self::OpenCode {
            return if text.is_empty() || is_plugin(text) { Ok(plugin(hook)) } else { Err(Error::Foreign) };
        }
        edit(text, |settings| {
            repeats::refuse(settings, "hooks")?;
            match self {
                Self::Claude if hook.usage => usage::join_status_line(settings, hook)?,
                Self::Claude => _ = usage::leave_status_line(settings),
                _ => {}
            }
            let events = settings.object_value_or_create("hooks").ok_or(Error::Shape("\"hooks\"".into()))?;
            self.events().iter().try_for_each(|&(event, matcher)| {
                let groups =
                    events.array_value_or_create(event).ok_or(Error::Shape(format!("\"hooks.{event}\"")))?;
                self.add(&groups, event, matcher, &self.command(hook));
                Ok(())
            })
        })
    }

    /// The file's text without the hooks, or `None` if the file was Belfry's own.
    pub fn uninstall(self, text: &str) -> Result<Option<String>, Error> {
        if self == Self::OpenCode {
            return Ok((!is_plugin(text)).then(|| text.into()));
        }
        let mut found = false;
        let without = edit(text, |settings| {
            found = self == Self::Claude && usage::leave_status_line(settings);
            for hooks in copies(settings, "hooks") {
                found |= self.remove(hooks);
            }
            Ok(())
        })?;
        Ok(Some(if found { without } else { text.into() }))
    }

    /// Whether the hooks in the file's text were installed with [`Hook::usage`].
    pub fn tracks_usage(self, text: &str) -> bool {
        text.contains(&if self == Self::OpenCode { "\"usage\":true".into() } else { self.arguments(true) })
    }

    /// The setting in the file's text that keeps every hook from running, if there is one.
    pub fn switched_off(self, text: &str) -> Option<&'static str> {
        let text = text.trim_start_matches(BOM);
        let settings: serde_json::Value =
            jsonc_parser::parse_to_serde_value(text, &ParseOptions::default()).ok()?;
        match self {
            Self::Claude => (settings["disableAllHooks"] == true).then_some("disableAllHooks"),
            Self::Gemini => (settings["hooksConfig"]["enabled"] == false).then_some("hooksConfig.enabled"),
            Self::Codex | Self::OpenCode => None,
        }
    }

    /// Where each of Belfry's hooks is in the file's text: its event, group and place in the group.
    pub fn positions(self, text: &str) -> Vec<(String, usize, usize)> {
        let Ok(root) = parse(text) else { return Vec::new() };
        let events = root.object_value().and_then(|settings| settings.object_value("hooks"));
        let mut positions = Vec::new();
        for event in events.iter().flat_map(CstObject::properties) {
            for Handler { group, object, .. } in
                event.array_value().iter().flat_map(|groups| self.handlers(groups))
            {
                let index = |node: CstNode| node.element_index().unwrap_or_default();
                positions.push((
                    event.decoded_name().unwrap_or_default(),
                    index(group.into()),
                    index(object.into()),
                ));
            }
        }
        positions
    }

    /// Takes Belfry's handlers out of one "hooks" setting, and says whether there were any.
    fn remove(self, hooks: CstObjectProp) -> bool {
        let Some(events) = hooks.object_value() else { return false };
        let mut found = false;
        for event in events.properties() {
            let Some(groups) = event.array_value() else { continue };
            let handlers = self.handlers(&groups);
            if !handlers.is_empty() {
                found = true;
                handlers.into_iter().for_each(remove_handler);
                remove_if_empty(groups.into(), event.into());
            }
        }
        if found {
            remove_if_empty(events.into(), hooks.into());
        }
        found
    }

    /// Each event that the adapter reads, with the matcher that narrows it.
    fn events(self) -> &'static [(&'static str, Option<&'static str>)] {
        match self {
            Self::Claude => &[
                ("SessionStart", None),
                ("UserPromptSubmit", None),
                ("PermissionRequest", None),
                ("Notification", Some("elicitation_dialog|elicitation_url_dialog")),
                ("PostToolUse", None),
                ("PostToolUseFailure", None),
                ("PostToolBatch", None),
                ("SubagentStop", None),
                ("Stop", None),
                ("StopFailure", None),
                ("Interrupt", None),
                ("SessionEnd", None),
            ],
            Self::Codex => &[
                ("SessionStart", None),
                ("UserPromptSubmit", None),
                ("PreToolUse", Some(codex::QUESTION_TOOL)),
                ("PermissionRequest", None),
                ("PostToolUse", None),
                ("Stop", None),
                ("Interrupt", None),
                ("SessionEnd", None),
            ],
            Self::Gemini => &[
                ("SessionStart", None),
                ("BeforeAgent", None),
                ("Notification", None),
                ("AfterTool", None),
                ("AfterAgent", None),
                ("SessionEnd", None),
            ],
            Self::OpenCode => &[],
        }
    }

    fn command(self, hook: &Hook) -> String {
        format!("{} {}", hook.shell_words(), self.arguments(hook.usage))
    }

    /// The shell that runs a hook is the agent's child, so `$PPID` is the process to watch.
    fn arguments(self, usage: bool) -> String {
        format!("hook {}{} --pid=$PPID", self.name(), if usage { " --usage" } else { "" })
    }

    fn add(self, groups: &CstArray, event: &str, matcher: Option<&str>, command: &str) {
        let mut present = self.handlers(groups).into_iter();
        if let Some(handler) = present.next() {
            if handler.command != command
                && let Some(property) = handler.object.get("command")
            {
                property.set_value(command.into());
            }
            return present.for_each(remove_handler);
        }
        let seconds = if event == "PermissionRequest" { WAITING_TIMEOUT } else { TIMEOUT };
        let timeout = if self == Self::Gemini { seconds * 1000 } else { seconds };
        let handlers = json!([{ "type": "command", "command": command, "timeout": timeout }]);
        let matcher = matcher.map(|matcher| ("matcher".into(), matcher.into()));
        // Last, since Codex trusts the person's own hooks by their position.
        groups
            .append(CstInputValue::Object(matcher.into_iter().chain([("hooks".into(), handlers)]).collect()));
    }

    fn handlers(self, groups: &CstArray) -> Vec<Handler> {
        let mut handlers = Vec::new();
        for group in groups.elements().iter().filter_map(CstNode::as_object) {
            for list in copies(&group, "hooks").iter().filter_map(CstObjectProp::array_value) {
                for object in list.elements().iter().filter_map(CstNode::as_object) {
                    let command = copies(&object, "command").last().and_then(string_value);
                    if let Some(command) = command.filter(|command| self.is_own(command)) {
                        handlers.push(Handler { group: group.clone(), list: list.clone(), object, command });
                    }
                }
            }
        }
        handlers
    }

    /// Whether `install` wrote this command, or a person wrote its simplest form.
    fn is_own(self, command: &str) -> bool {
        let is_bare =
            command.ends_with(&format!("belfry hook {}", self.name())) && command.split(' ').count() == 3;
        is_bare || [false, true].iter().any(|&usage| command.ends_with(&self.arguments(usage)))
    }
}

impl Hook {
    /// The words that start `belfry` in a shell.
    pub fn shell_words(&self) -> String {
        let home = self.home.as_deref().map(|home| format!("BELFRY_HOME={} ", quote(home)));
        home.unwrap_or_default() + &quote(&self.program)
    }
}

/// One of Belfry's entries in a group of handlers.
struct Handler {
    group: CstObject,
    list: CstArray,
    object: CstObject,
    command: String,
}

fn remove_handler(handler: Handler) {
    handler.object.remove();
    // A group with a second list is not Belfry's alone.
    match handler.list.parent() {
        Some(property) if copies(&handler.group, "hooks").len() > 1 => {
            remove_if_empty(handler.list.into(), property.into())
        }
        _ => remove_if_empty(handler.list.into(), handler.group.into()),
    }
}

pub(crate) fn string_value(property: &CstObjectProp) -> Option<String> {
    property.value()?.as_string_lit()?.decoded_value().ok()
}

/// A container that holds only a comment is not empty.
fn remove_if_empty(container: CstNode, holder: CstNode) {
    if container.children().iter().all(|node| node.is_token() || (node.is_trivia() && !node.is_comment())) {
        holder.remove();
    }
}

fn edit(text: &str, change: impl FnOnce(&CstObject) -> Result<(), Error>) -> Result<String, Error> {
    let root = parse(text)?;
    change(&root.object_value_or_create().ok_or(Error::Shape("its top level".into()))?)?;
    Ok(format!("{}{root}", if text.starts_with(BOM) { BOM } else { "" }))
}

fn parse(text: &str) -> Result<CstRootNode, Error> {
    // What no agent reads is refused, or the hooks would seem installed and never run.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text.trim_start_matches(BOM), &options)
        .map_err(|error| Error::Syntax(error.to_string()))
}

fn plugin(hook: &Hook) -> String {
    let env: serde_json::Map<_, _> =
        hook.home.iter().map(|home| ("BELFRY_HOME".into(), (&**home).into())).collect();
    PLUGIN.replace(
        "JSON.parse(\"HOOK_JSON\")",
        &serde_json::json!({ "program": hook.program, "env": env, "usage": hook.usage }).to_string(),
    )
}

fn is_plugin(text: &str) -> bool {
    text.trim_start_matches(BOM).starts_with("// Written by `belfry hooks install`")
}

fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

const PLUGIN: &str = include_str!("opencode-plugin.js");
const BOM: &str = "\u{feff}";

/// In seconds. The hook's own deadlines come first; these only keep the agent from ending it sooner.
const TIMEOUT: u32 = 3;
const WAITING_TIMEOUT: u32 = 24 * 60 * 60;

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(program: &str) -> Hook {
        Hook { program: program.into(), home: None, usage: false }
    }

    const THEIRS: &str = r#"{
  // Dark, always.
  "theme": "dark",
  "hooks": {
    "Stop": [
      { "hooks": [{ "type": "command", "command": "say done; belfry hook claude" }] } /* mine */
    ]
  }
}
"#;

    #[test]
    fn keeps_what_the_person_wrote_however_it_was_saved() {
        let saved = [
            THEIRS.into(),
            THEIRS.replace('\n', "\r\n"),
            format!("{BOM}{THEIRS}"),
            THEIRS.replace("  ", "\t"),
        ];
        for (agent, theirs) in
            Agent::ALL[..3].iter().flat_map(|agent| saved.iter().map(move |text| (agent, text)))
        {
            let installed = agent.install(theirs, &hook("/bin/belfry")).unwrap();
            assert_eq!(agent.positions(&installed).len(), agent.events().len());
            assert_eq!(installed.contains("\r\n"), !installed.replace("\r\n", "").contains('\n'));
            assert_eq!(agent.install(&installed, &hook("/bin/belfry")).unwrap(), installed);
            assert_eq!(&agent.uninstall(&installed).unwrap().unwrap(), theirs);
            assert_eq!(&agent.uninstall(theirs).unwrap().unwrap(), theirs);
        }
    }

    #[test]
    fn follows_the_program_when_it_moves() {
        for agent in Agent::ALL {
            let old = agent.install("", &hook("/old/belfry")).unwrap();
            let new = hook("/it's new/belfry");
            assert_eq!(agent.install(&old, &new), agent.install("", &new));
        }
        let homed = Hook { home: Some("/a b".into()), ..hook("/it's/belfry") };
        assert_eq!(
            Agent::Codex.command(&homed),
            r"BELFRY_HOME='/a b' '/it'\''s/belfry' hook codex --pid=$PPID"
        );
    }

    #[test]
    fn refuses_a_repeated_key_only_where_it_would_write() {
        let counting = Hook { usage: true, ..hook("belfry") };
        for (text, key) in [
            ("{\"hooks\": {},\n\"hook\\u0073\": {}}", "hooks"),
            ("{\"hooks\": {\"Stop\": [],\r\n\"Stop\": []}}", "Stop"),
            ("{\"hooks\": {\"Stop\": [{\"hooks\": [], // mine\n\"hooks\": []}]}}", "hooks"),
            (
                "{\n\"hooks\": {\"Stop\": [{\"hooks\": [{\"command\": \"a\", \"command\": \"b\"}]}]}}",
                "command",
            ),
        ] {
            for agent in &Agent::ALL[..3] {
                assert_eq!(agent.install(text, &counting), Err(Error::Repeated { key: key.into(), line: 2 }));
            }
        }
        let lines = r#"{"statusLine": {"command": "a"}, "statusLine": {"command": "b"}}"#;
        assert_eq!(
            Agent::Claude.install(lines, &counting),
            Err(Error::Repeated { key: "statusLine".into(), line: 1 })
        );
        assert!(Agent::Claude.install(lines, &hook("belfry")).unwrap().contains("hook claude"));
    }

    #[test]
    fn is_taken_out_of_every_copy_of_a_repeated_key() {
        let (ours, theirs) = (r#"{"command":"belfry hook claude"}"#, r#"{"command":"say done"}"#);
        let group = |handler| format!(r#"{{"hooks":[{handler}]}}"#);
        let hooks = |group: &str| format!(r#""hooks":{{"Stop":[{group}]}}"#);
        let (own, kept) = (hooks(&group(ours)), hooks(&group(theirs)));
        let line = r#""statusLine":{"command":"belfry usage report claude"}"#;
        for settings in [
            format!("{own},{kept},{own}"),
            format!("{line},{kept},{line}"),
            hooks(&format!(r#"{{"hooks":[{theirs}],"hooks":[{ours}]}}"#)),
        ] {
            let left = Agent::Claude.uninstall(&format!("{{{settings}}}")).unwrap().unwrap();
            assert_eq!(left, format!("{{{kept}}}"));
        }
    }

    #[test]
    fn refuses_what_it_would_have_to_overwrite() {
        let install = |agent: Agent, text| agent.install(text, &hook("belfry")).unwrap_err();
        assert!(matches!(install(Agent::Claude, r#"{"a": 1 "b": 2}"#), Error::Syntax(_)));
        assert_eq!(install(Agent::Claude, "[]"), Error::Shape("its top level".into()));
        assert_eq!(
            install(Agent::Codex, r#"{"hooks": {"Stop": "x"}}"#),
            Error::Shape("\"hooks.Stop\"".into())
        );
        assert_eq!(install(Agent::OpenCode, "export const Mine = 1"), Error::Foreign);
    }
}
