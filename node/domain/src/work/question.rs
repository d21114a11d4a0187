//! What an ask puts to the person, how it is made to fit, and what counts as an answer to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Error;
use crate::text;

pub const ALLOW: &str = "allow";
pub const DENY: &str = "deny";

/// What is put to the person.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Question {
    pub kind: AskKind,
    pub text: String,
    pub options: Vec<String>,
    /// Whether several options may be picked.
    pub multiple: bool,
    /// The whole command, diff or plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub folder: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AskKind {
    #[default]
    Question,
    Approval,
}

impl Question {
    /// Approve only what you can read: whether a place that shows this `text` and `detail` may take an answer.
    ///
    /// It must show all that is asked and, for an approval, all of the command or diff, on its own or as the end
    /// of the text.
    pub fn is_readable_from(&self, text: &str, detail: Option<&str>) -> bool {
        let shows_detail = detail == self.detail.as_deref();
        match self.quotation() {
            Some((heading, _)) => text == self.text || (text.starts_with(heading) && shows_detail),
            None => text == self.text && (shows_detail || self.kind == AskKind::Question),
        }
    }

    /// All that it says, for masking.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let Self { text, options, detail, folder, .. } = self;
        options.iter_mut().chain([text]).chain(detail).chain(folder)
    }

    /// An answer that picks options, in the words in which they were `offered` before they were masked or cut.
    pub fn as_offered(&self, answer: &str, offered: &[String]) -> String {
        let (mut picked, mut rest) = (Vec::new(), answer);
        while picked.is_empty() || self.multiple {
            let is_next = |shown: &str| {
                rest.strip_prefix(shown).is_some_and(|after| after.is_empty() || after.starts_with(", "))
            };
            let fitting = self.options.iter().zip(offered).filter(|(shown, _)| is_next(shown));
            let Some((shown, original)) = fitting.max_by_key(|(shown, _)| shown.len()) else { break };
            picked.push(original.as_str());
            match rest[shown.len()..].strip_prefix(", ") {
                Some(more) => rest = more,
                None => return picked.join(", "),
            }
        }
        answer.into()
    }

    /// Refuses what a caller could fix. An agent's prompt cannot be refused, and is cut to fit.
    pub(super) fn check(&self) -> Result<(), Error> {
        check_text("question", &self.text, MAX_TEXT_BYTES)?;
        if self.options.len() > MAX_OPTIONS {
            return Err(Error::TooManyOptions);
        }
        self.detail.iter().try_for_each(|detail| check_text("detail", detail, MAX_DETAIL_BYTES))?;
        self.options.iter().try_for_each(|option| check_text("option", option, MAX_OPTION_BYTES))
    }

    /// The question as a row keeps it, and whether it can still be answered from there.
    pub(super) fn fitted(self, room_for_detail: usize) -> (Self, bool) {
        let detail = self.detail.as_deref().map(text::printable);
        let whole = Self { text: text::printable(self.text.trim()), detail, ..self };
        let fitted = Self {
            text: fit(&whole.summary(), MAX_TEXT_BYTES),
            options: whole.fitted_options(),
            detail: whole.detail.as_deref().map(|detail| fit(detail, room_for_detail)),
            folder: whole.folder.as_deref().map(|folder| fit(&text::printable(folder), MAX_FOLDER_BYTES)),
            ..whole
        };
        let is_readable = whole.is_readable_from(&fitted.text, fitted.detail.as_deref());
        (fitted, is_readable)
    }

    pub(super) fn read_answer(&self, typed: &str) -> Result<String, Error> {
        check_text("answer", typed, MAX_TEXT_BYTES)?;
        match (self.kind, denial(typed)) {
            (AskKind::Question, _) => Ok(typed.into()),
            (AskKind::Approval, Some("")) => Ok(DENY.into()),
            (AskKind::Approval, Some(reason)) => Ok(format!("{DENY}: {reason}")),
            (AskKind::Approval, None) if typed.trim().eq_ignore_ascii_case(ALLOW) => Ok(ALLOW.into()),
            (AskKind::Approval, None) => Err(Error::NotADecision),
        }
    }

    /// The two parts of an approval's text that ends with its detail, as `Run ls` does.
    fn quotation(&self) -> Option<(&str, &str)> {
        let quoted = self.detail.as_deref().filter(|_| self.kind == AskKind::Approval)?.trim_end();
        Some((self.text.strip_suffix(quoted)?, quoted))
    }

    /// The text, with no more than the start of a detail that it quotes.
    fn summary(&self) -> String {
        let Some((heading, quoted)) = self.quotation() else { return self.text.clone() };
        let line = text::one_line(quoted);
        format!("{heading}{}", text::clip(&line, QUOTED_GRAPHEMES, 4 * QUOTED_GRAPHEMES))
    }

    /// Options that masking or cutting has made alike are numbered, so that an answer names one.
    fn fitted_options(&self) -> Vec<String> {
        if self.kind == AskKind::Approval {
            return vec![ALLOW.into(), DENY.into()];
        }
        let mut options = Vec::new();
        for (number, option) in (1..=MAX_OPTIONS).zip(&self.options) {
            let option = fit(&text::one_line(option), MAX_OPTION_BYTES);
            options.push(if options.contains(&option) { format!("{option} ({number})") } else { option });
        }
        options
    }
}

/// The reason, which may be empty, if this answer to an approval denies it.
pub fn denial(answer: &str) -> Option<&str> {
    let (word, reason) = answer.split_once(':').unwrap_or((answer, ""));
    word.trim().eq_ignore_ascii_case(DENY).then(|| reason.trim())
}

fn fit(text: &str, bytes: usize) -> String {
    text::clip(text, usize::MAX, bytes).into_owned()
}

fn check_text(what: &'static str, text: &str, bytes: usize) -> Result<(), Error> {
    if text.len() > bytes {
        return Err(Error::TooLong { what, bytes });
    }
    if text.trim().is_empty() { Err(Error::Empty(what)) } else { Ok(()) }
}

pub(super) const MAX_OPTIONS: usize = 16;
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_OPTION_BYTES: usize = 256;
const MAX_FOLDER_BYTES: usize = 1 << 10;
/// A diff of some five thousand lines.
pub(super) const MAX_DETAIL_BYTES: usize = 256 << 10;
/// What a lock screen can show.
const QUOTED_GRAPHEMES: usize = 200;

#[cfg(test)]
mod tests {
    use super::*;

    fn approval(text: &str, detail: &str) -> Question {
        Question {
            kind: AskKind::Approval,
            text: text.into(),
            detail: Some(detail.into()),
            ..Question::default()
        }
    }

    #[test]
    fn an_approval_is_answered_only_where_all_of_it_shows() {
        let run = |command: &str| approval(&format!("Run {command}"), command);
        for (asked, from_the_row, from_its_text) in [
            (run("ls -l\n"), true, true),
            (run(&format!("echo {}; rm -r src", "a".repeat(200))), true, false),
            (run("echo done\nrm -r src"), true, false),
            (run(&"a".repeat(2000)), false, false),
            (approval("Edit main.rs", "-old\n+new\n"), true, false),
            (approval(&format!("Edit {}", "a/".repeat(5000)), "+new\n"), false, false),
        ] {
            let (kept, is_readable) = asked.fitted(1000);
            assert_eq!((is_readable, kept.is_readable_from(&kept.text, None)), (from_the_row, from_its_text));
        }
    }

    #[test]
    fn picked_options_go_back_as_they_were_offered() {
        let options = ["[key], live", "[key], live", "[key]"].map(String::from).into();
        let (question, _) = Question { options, multiple: true, ..Question::default() }.fitted(0);
        let offered = ["one, live", "two, live", "three"].map(String::from);
        for (answer, expected) in [
            ("[key], live (2)", "two, live"),
            ("[key], live, [key]", "one, live, three"),
            ("[key], or another", "[key], or another"),
        ] {
            assert_eq!(question.as_offered(answer, &offered), expected);
        }
    }
}
