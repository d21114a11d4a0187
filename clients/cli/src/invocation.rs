//! What every command has: the node, the user's choice of output, and a way to ask them.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use belfry_domain::text;
use belfry_node::{Home, actions::Action};
use serde::Serialize;

use crate::client::Client;

pub(crate) struct Invocation {
    pub(crate) json: bool,
    pub(crate) yes: bool,
    client: Option<Client>,
}

/// Whoever read our output has stopped, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub(crate) struct Unheard;

impl Invocation {
    pub(crate) fn new(json: bool, yes: bool) -> Self {
        Self { json, yes, client: None }
    }

    pub(crate) fn client(&mut self) -> Result<&mut Client> {
        Ok(match &mut self.client {
            Some(client) => client,
            none => none.insert(Client::new(Home::from_environment()?)),
        })
    }

    /// Lets go of the node, and stops one that runs for this command. The next action finds it afresh.
    pub(crate) fn disconnect(&mut self) {
        self.client = None;
    }

    pub(crate) fn run<A: Action>(&mut self, action: A) -> Result<A::Output> {
        self.client()?.run(action)
    }

    /// Prints `value` as one line of JSON, or what `for_people` makes of it with terminal escapes disarmed.
    pub(crate) fn print<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json {
            return write_line(&serde_json::to_string(value)?);
        }
        let text = for_people(value);
        if text.is_empty() { Ok(()) } else { write_line(&text::printable(text.trim_end_matches('\n'))) }
    }

    /// For a command with nothing to return.
    pub(crate) fn done(&self, message: &str) -> Result<()> {
        self.print(&serde_json::json!({}), |_| message.to_owned())
    }

    /// Fails unless the user agrees, at a terminal or with `--yes`.
    pub(crate) fn confirm(&mut self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let question = text::one_line(question);
        ensure!(io::stdin().is_terminal(), "{question} There is no terminal to ask at; pass --yes to go on");
        match self.ask(&format!("{question} [y/N]"))?.unwrap_or_default().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => bail!("nothing was changed"),
        }
    }

    /// For a step that most people want: Enter agrees, and so does `--yes`.
    pub(crate) fn agrees(&mut self, question: &str) -> Result<bool> {
        Ok(self.ask(&format!("{question} [Y/n]"))?.is_none_or(|answer| answer.starts_with(['y', 'Y'])))
    }

    /// A line from the person at the terminal. `None` for an empty one, and with `--yes`.
    pub(crate) fn ask(&mut self, prompt: &str) -> Result<Option<String>> {
        if self.yes {
            return Ok(None);
        }
        // A person may take long, and the node may have been restarted by then.
        self.disconnect();
        write!(io::stderr(), "{prompt} ")?;
        let answer = io::stdin().lines().next().context("the input ended before an answer")??;
        Ok(Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty()))
    }
}

/// Writes to standard output as it is. Users' text must have been through [`text::printable`].
pub(crate) fn write_line(line: &str) -> Result<()> {
    write_bytes(&[line.as_bytes(), b"\n"])
}

/// Says something on standard error. If that is closed, there is nobody to tell.
pub(crate) fn tell(label: &str, message: &str) {
    let _ = writeln!(io::stderr(), "{label}: {}", text::printable(message));
}

pub(crate) fn note(message: &str) {
    tell("note", message);
}

pub(crate) fn write_bytes(parts: &[&[u8]]) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match parts.iter().try_for_each(|part| out.write_all(part)).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Unheard.into()),
        other => Ok(other?),
    }
}
