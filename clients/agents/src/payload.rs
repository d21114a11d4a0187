//! The hook format that Claude Code began, and that Codex and Gemini CLI follow.

use belfry_domain::work::{ALLOW, Event, Question, Request, denial};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Form, Reply, Report, input, tools};

/// Only the fields that matter, so that a tool's result is skipped without being built. All but the first two
/// take any shape: one that an agent changes must not cost the whole event.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Payload {
    session_id: String,
    pub hook_event_name: String,
    cwd: Value,
    agent_id: Value,
    pub session_title: Value,
    pub source: Value,
    pub prompt: Value,
    pub prompt_response: Value,
    pub last_assistant_message: Value,
    pub background_tasks: Value,
    pub error: Value,
    tool_name: Value,
    pub tool_input: Value,
    pub notification_type: Value,
    pub message: Value,
    pub details: Value,
    #[serde(skip)]
    request_id: String,
}

impl Payload {
    pub(crate) fn parse(input: &[u8], request_id: &str) -> Option<Self> {
        let payload: Self = input::parse(input)?;
        (!payload.session_id.is_empty()).then(|| Self { request_id: request_id.into(), ..payload })
    }

    pub(crate) fn tool(&self) -> &str {
        self.tool_name.as_str().unwrap_or("a tool")
    }

    pub(crate) fn subagent(&self) -> Option<String> {
        text(&self.agent_id)
    }

    pub(crate) fn opened(&self) -> Event {
        Event::Opened { title: text(&self.session_title), parent: None }
    }

    pub(crate) fn prompted(&self) -> Event {
        Event::Prompted { text: text(&self.prompt).unwrap_or_default() }
    }

    pub(crate) fn ran(&self) -> Event {
        Event::Ran { call: tools::call(self.tool(), &self.tool_input), subagent: self.subagent() }
    }

    pub(crate) fn cleared(&self) -> Event {
        Event::Cleared { call: None, subagent: self.subagent() }
    }

    pub(crate) fn asked(&self, questions: Vec<Question>) -> Event {
        let in_folder = |question| Question { folder: text(&self.cwd), ..question };
        Event::Asked(Request {
            id: self.request_id.clone(),
            call: tools::call(self.tool(), &self.tool_input),
            subagent: self.subagent(),
            questions: questions.into_iter().map(in_folder).collect(),
        })
    }

    pub(crate) fn approval(&self) -> Event {
        self.asked(vec![tools::approval(self.tool(), &self.tool_input)])
    }

    pub(crate) fn report(&self, event: Event) -> Report {
        Report { chat: self.session_id.clone(), folder: text(&self.cwd), event, reply: None }
    }

    pub(crate) fn request(&self, event: Event, form: Form, hides_prompt: bool) -> Report {
        Report { reply: Some(Reply { hides_prompt, form }), ..self.report(event) }
    }
}

/// A denial never sets `interrupt`: arriving late, that would abort a command approved at the prompt.
pub(crate) fn decision(answer: &str, input: Option<&Value>) -> Option<Value> {
    let decision = match (denial(answer), input) {
        (Some(""), _) => {
            json!({ "behavior": "deny", "message": "The user denied this from another device." })
        }
        (Some(reason), _) => json!({ "behavior": "deny", "message": reason }),
        (None, _) if answer != ALLOW => return None,
        (None, Some(input)) => json!({ "behavior": "allow", "updatedInput": input }),
        (None, None) => json!({ "behavior": "allow" }),
    };
    Some(json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } }))
}

pub(crate) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
