//! Coding agents' hooks: each agent's JSON in, one common [`Event`] out, and answers back in its own form.
//!
//! Nothing here does IO. `belfry hook` carries a [`Report`] to the node, and `belfry hooks` writes what
//! [`config`] makes of each agent's settings.

mod claude;
mod codex;
pub mod config;
mod gemini;
mod input;
mod opencode;
mod payload;
mod repeats;
mod size;
mod tools;
pub mod usage;

use belfry_domain::work::Event;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    OpenCode,
}

/// What one call of a hook says.
#[derive(Debug)]
pub struct Report {
    /// The agent's own id for the chat, which is the row's id.
    pub chat: String,
    pub folder: Option<String>,
    pub event: Event,
    /// How to answer, if the event is a request that a hook can answer.
    pub reply: Option<Reply>,
}

#[derive(Debug)]
pub struct Reply {
    /// Whether the agent keeps its own prompt from the person for as long as the hook waits.
    pub hides_prompt: bool,
    form: Form,
}

impl Agent {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|agent| agent.name() == name)
    }

    /// Also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
        }
    }

    /// `None` for anything that says nothing of a row. A request takes `request_id` as its own.
    pub fn read(self, input: &[u8], request_id: &str) -> Option<Report> {
        let payload = || payload::Payload::parse(input, request_id);
        let report = match self {
            Self::Claude => claude::read(payload()?),
            Self::Codex => codex::read(payload()?),
            Self::Gemini => gemini::read(payload()?),
            Self::OpenCode => opencode::read(&input::parse(input)?, request_id),
        };
        report.map(Report::bounded)
    }
}

impl Reply {
    /// What the hook prints to deliver one answer for each question.
    pub fn output(&self, answers: &[String]) -> Option<Value> {
        let first = answers.first()?;
        match &self.form {
            Form::Decision { input } => payload::decision(first, input.as_ref()),
            Form::ClaudeAnswers { input } => claude::answers(input, answers),
            Form::OpenCodePermission => opencode::permission(first),
            Form::OpenCodeAnswers { questions } => Some(opencode::answers(questions, answers)),
        }
    }
}

#[derive(Debug)]
enum Form {
    /// `input` is sent back with an approval, for a tool that ignores a bare one.
    Decision {
        input: Option<Value>,
    },
    ClaudeAnswers {
        input: Value,
    },
    OpenCodePermission,
    OpenCodeAnswers {
        questions: Vec<belfry_domain::work::Question>,
    },
}
