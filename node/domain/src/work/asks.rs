//! Asks and their answers.
//!
//! Each fact has its own key, so none can overwrite another:
//!
//! | Key | Written by | Says |
//! |---|---|---|
//! | `ask/<id>`, `detail/<id>` | the asking machine | what is asked |
//! | `chosen/<id>` | the asking machine | that the id was chosen, though it looks generated |
//! | `waiter/<id>` | the asking machine | which process is waiting to take the answer |
//! | `answer/<id>/<device>` | anyone | one device's answer, which the asking machine masks as it closes the ask |
//! | `closed/<id>` | the asking machine | whose answer was delivered, if anyone's |

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Process, Question, Work, check_id, question::MAX_DETAIL_BYTES};
use crate::{Edit, Stamp, ids::Family, masking::Mask, text};

/// A process that is waiting for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub machine: String,
    pub process: Process,
}

#[derive(Clone, Copy, Debug)]
pub struct Ask<'a> {
    pub id: &'a str,
    pub stamp: Stamp,
    work: Work<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AskState {
    Open,
    /// Answered, and a process has yet to take the answer.
    Pending,
    /// Answered with nothing waiting: the answer stays on the row.
    Saved,
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub by: String,
    pub text: String,
    /// The wording to show, if masking found a secret in it.
    pub masked: Option<String>,
    pub delivery: Delivery,
    pub stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Waiting,
    Delivered,
    Saved,
    TooLate,
}

impl<'a> Work<'a> {
    pub fn asks(self) -> impl Iterator<Item = Ask<'a>> {
        self.0.under("ask/").map(move |(id, cell)| Ask { id, stamp: cell.stamp, work: self })
    }

    pub fn open_asks(self) -> impl Iterator<Item = Ask<'a>> {
        self.asks().filter(|ask| ask.state() == AskState::Open)
    }

    pub fn find_ask(self, id: &str) -> Option<Ask<'a>> {
        self.asks().find(|ask| ask.id == id)
    }

    /// The ask with this id, or with none given the only open one.
    pub fn choose_ask(self, wanted: Option<&str>) -> Result<Ask<'a>, Error> {
        let fitting: Vec<_> = match wanted {
            Some(id) => self.find_ask(id).into_iter().collect(),
            None => self.open_asks().collect(),
        };
        match (fitting.as_slice(), wanted) {
            ([ask], _) => Ok(*ask),
            ([], Some(id)) => Err(Error::NoSuchAsk(id.into())),
            ([], None) if self.asks().next().is_some() => Err(Error::TooLate),
            ([], None) => Err(Error::NothingAsked),
            (several, _) => {
                let name = |ask: &Ask| format!("{} ({})", ask.id, text::clip(&ask.summary(), 40, 160));
                Err(Error::WhichAsk(several.iter().map(name).collect::<Vec<_>>().join(", ")))
            }
        }
    }

    /// The same question, left open by a command that stopped waiting.
    pub fn abandoned(self, question: &Question) -> Option<Ask<'a>> {
        let (wanted, _) = question.clone().fitted(MAX_DETAIL_BYTES);
        let is_unheld = |ask: &Ask| ask.waiter().is_none() && ask.prompt().is_none();
        self.open_asks().filter(is_unheld).find(|ask| ask.whole_question() == wanted)
    }

    /// Raises the hand. Asking again under the same id changes only who is waiting.
    pub fn ask(self, id: &str, question: Question, waiter: Option<&Waiter>) -> Result<Edit, Error> {
        check_ask_id(id)?;
        if let Some(ask) = self.find_ask(id) {
            let rejoins = waiter.is_some() && ask.state() != AskState::Closed;
            return Ok(if rejoins { Edit::new().set(format!("waiter/{id}"), waiter) } else { Edit::new() });
        }
        question.check()?;
        if self.room_for_asks() == 0 {
            return Err(Error::TooManyAsks);
        }
        let (question, is_readable) = question.fitted(self.room_for_detail());
        if !is_readable {
            return Err(Error::Unreadable);
        }
        Ok(self.raise(id, question, None, waiter).and(self.tidy()))
    }

    /// Records that a new ask's id was chosen, if its form would hide that.
    pub fn choose_ask_id(self, id: &str) -> Edit {
        let would_pass = Family::Ask.generates(id) && self.find_ask(id).is_none();
        if would_pass { Edit::new().set(format!("chosen/{id}"), true) } else { Edit::new() }
    }

    pub(super) fn raise(
        self,
        id: &str,
        mut question: Question,
        prompt: Option<Prompt>,
        waiter: Option<&Waiter>,
    ) -> Edit {
        let detail = question.detail.take();
        Edit::new()
            .set(format!("ask/{id}"), Asked { question, prompt })
            .set(format!("detail/{id}"), detail)
            .set(format!("waiter/{id}"), waiter)
            .and(self.wake())
            .and(self.unsettle())
    }

    /// Closes the asks that are not over and that `fits` picks.
    pub(super) fn withdraw(self, fits: impl Fn(&Ask) -> bool) -> Edit {
        // An answer that a command is about to take is safe. One for a prompt that has gone is not.
        let is_live = |ask: &Ask| match ask.state() {
            AskState::Open => true,
            AskState::Pending => ask.prompt().is_some(),
            AskState::Saved | AskState::Closed => false,
        };
        self.asks()
            .filter(is_live)
            .filter(fits)
            .fold(Edit::new(), |edit, ask| edit.and(ask.close(None)).and(ask.mask_answers(None)))
    }

    /// Notes that a process waits no longer.
    pub fn release(self, waiter: &Waiter) -> Edit {
        let held = self.asks().filter(|ask| ask.waiter().as_ref() == Some(waiter));
        held.fold(Edit::new(), |edit, ask| edit.set(ask.key("waiter"), None::<Waiter>))
    }

    /// Forgets the oldest finished asks, many at a time, so that a row stays small for ever.
    pub(super) fn tidy(self) -> Edit {
        let mut over: Vec<_> = self.asks().filter(|ask| ask.is_over()).collect();
        if over.len() < FORGET_AT {
            return Edit::new();
        }
        over.sort_by_cached_key(|ask| ask.answers().last().map_or(ask.stamp, |answer| answer.stamp));
        over.truncate(over.len() - REMEMBERED);
        let is_gone = |id: &str| self.find_ask(id).is_none() || over.iter().any(|ask| ask.id == id);
        let keys = ASK_KEYS.into_iter().flat_map(|prefix| {
            let stale = self.0.under(prefix).filter(|(rest, _)| rest.split('/').next().is_some_and(is_gone));
            stale.map(move |(rest, _)| format!("{prefix}{rest}"))
        });
        keys.fold(Edit::new(), Edit::forget)
    }

    pub(super) fn room_for_asks(self) -> usize {
        MAX_OPEN_ASKS.saturating_sub(self.asks().filter(|ask| !ask.is_over()).count())
    }

    pub(super) fn room_for_detail(self) -> usize {
        let used = self.0.under("detail/").map(|(_, cell)| cell.json.len()).sum();
        // Written as JSON, printable text at most doubles.
        (ALL_DETAIL_BYTES.saturating_sub(used) / 2).min(MAX_DETAIL_BYTES)
    }

    pub(super) fn last_answered(self) -> Option<Stamp> {
        self.asks().filter_map(|ask| ask.accepted()).map(|answer| answer.stamp).max()
    }
}

impl Ask<'_> {
    pub fn question(self) -> Question {
        self.asked().question
    }

    /// With its detail.
    pub fn whole_question(self) -> Question {
        Question { detail: self.detail(), ..self.question() }
    }

    pub fn detail(self) -> Option<String> {
        self.work.0.get(&self.key("detail"))
    }

    /// The question on one line.
    pub fn summary(self) -> String {
        text::one_line(&self.question().text)
    }

    pub fn has_chosen_id(self) -> bool {
        self.work.0.get(&self.key("chosen")) == Some(true)
    }

    pub fn waiter(self) -> Option<Waiter> {
        self.work.0.get(&self.key("waiter"))
    }

    pub fn state(self) -> AskState {
        if self.closed().is_some() {
            AskState::Closed
        } else if self.work.0.under(&self.answers_key()).next().is_none() {
            AskState::Open
        } else if self.waiter().is_some() {
            AskState::Pending
        } else if self.prompt().is_some() {
            // The hook let go before the answer came, so the agent is still asking.
            AskState::Open
        } else {
            AskState::Saved
        }
    }

    /// An agent's own prompt can be answered from elsewhere only through a hook that is waiting.
    pub fn is_answerable(self) -> bool {
        self.state() == AskState::Open && (self.waiter().is_some() || self.prompt().is_none())
    }

    /// Every device's answer, the first first, with what became of it.
    pub fn answers(self) -> Vec<Answer> {
        let mut answers: Vec<_> = (self.work.0.under(&self.answers_key()))
            .filter_map(|(by, cell)| {
                let (text, masked, stamp) = match cell.value()? {
                    Wording::Plain(text) => (text, None, cell.stamp),
                    Wording::Both { text, masked } => (text, Some(masked), cell.stamp),
                    Wording::Masked { masked, given } => (masked.clone(), Some(masked), given),
                };
                Some(Answer { by: by.into(), text, masked, delivery: Delivery::TooLate, stamp })
            })
            .collect();
        answers.sort_by_key(|answer| answer.stamp);
        let delivered = self.closed().and_then(|closed| closed.delivered);
        let (winner, delivery) = match self.state() {
            AskState::Open => (None, Delivery::TooLate),
            AskState::Pending => (answers.first_mut(), Delivery::Waiting),
            AskState::Saved => (answers.first_mut(), Delivery::Saved),
            AskState::Closed => (
                answers.iter_mut().find(|answer| Some(&answer.by) == delivered.as_ref()),
                Delivery::Delivered,
            ),
        };
        if let Some(winner) = winner {
            winner.delivery = delivery;
        }
        answers
    }

    /// The answer that counts.
    pub fn accepted(self) -> Option<Answer> {
        self.answers().into_iter().find(|answer| answer.delivery != Delivery::TooLate)
    }

    /// Answers for the device `by`. Repeating an answer that counted changes nothing.
    pub fn answer(self, typed: &str, by: &str, mask: &Mask) -> Result<Edit, Error> {
        let text = self.question().read_answer(typed)?;
        let masked = mask.apply(&text).into_owned();
        if self.accepted().is_some_and(|answer| answer.by == by && [&text, &masked].contains(&&answer.text)) {
            return Ok(Edit::new());
        }
        if self.state() != AskState::Open {
            return Err(Error::TooLate);
        }
        if !self.is_answerable() {
            return Err(Error::NotAnswerable);
        }
        let wording = if masked == text { Wording::Plain(text) } else { Wording::Both { text, masked } };
        Ok(Edit::new().set(self.answers_key() + by, wording).and(self.work.wake()).and(self.work.unsettle()))
    }

    /// Takes back the answer of the device `by`.
    pub fn retract(self, by: &str) -> Edit {
        Edit::new().forget(self.answers_key() + by)
    }

    /// The answer for the waiting process, and the record that it was handed over.
    pub fn deliver(self, mask: &Mask) -> Option<(String, Edit)> {
        let Answer { text, by, .. } = self.accepted()?;
        Some((text, self.close(Some(by)).and(self.mask_answers(Some(mask)))))
    }

    pub(super) fn prompt(self) -> Option<Prompt> {
        self.asked().prompt
    }

    pub(super) fn close(self, delivered: Option<String>) -> Edit {
        Edit::new()
            .set(self.key("closed"), Closed { delivered })
            .set(self.key("waiter"), None::<Waiter>)
            .set(self.key("detail"), None::<String>)
    }

    /// Nobody needs the answers to a closed ask as they were typed. `mask` may know secrets that theirs did not.
    fn mask_answers(self, mask: Option<&Mask>) -> Edit {
        let mut edit = Edit::new();
        for Answer { by, text, masked, stamp, .. } in self.answers() {
            let mut masked = masked.unwrap_or_else(|| text.clone());
            if let Some(mask) = mask {
                mask.apply_in_place(&mut masked);
            }
            if masked != text {
                edit = edit.set(self.answers_key() + &by, Wording::Masked { masked, given: stamp });
            }
        }
        edit
    }

    fn is_over(self) -> bool {
        matches!(self.state(), AskState::Saved | AskState::Closed)
    }

    fn asked(self) -> Asked {
        self.work.0.get(&self.key("ask")).unwrap_or_default()
    }

    fn closed(self) -> Option<Closed> {
        self.work.0.get(&self.key("closed"))
    }

    fn key(self, fact: &str) -> String {
        [fact, "/", self.id].concat()
    }

    fn answers_key(self) -> String {
        ["answer/", self.id, "/"].concat()
    }
}

pub(super) fn check_ask_id(id: &str) -> Result<(), Error> {
    if id.contains('/') { Err(Error::BadId) } else { check_id(id) }
}

/// Where an agent shows an ask itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Prompt {
    pub call: String,
    pub subagent: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Asked {
    question: Question,
    prompt: Option<Prompt>,
}

/// An answer as it is stored.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Wording {
    Plain(String),
    /// The asker needs the text, and a machine that lacks the secret could not mask it.
    Both {
        text: String,
        masked: String,
    },
    /// It keeps its first stamp, since a newer one would pass for a new answer and resume the row.
    Masked {
        masked: String,
        given: Stamp,
    },
}

#[derive(Serialize, Deserialize)]
struct Closed {
    delivered: Option<String>,
}

/// How the keys of asks begin.
pub const ASK_KEYS: [&str; 6] = ["ask/", "detail/", "chosen/", "waiter/", "answer/", "closed/"];

// Together these keep a row of ordinary text well inside a document.
pub const MAX_OPEN_ASKS: usize = 64;
const ALL_DETAIL_BYTES: usize = 768 << 10;

/// Finished asks are kept a while, so that whoever answered can see what became of the answer.
const REMEMBERED: usize = 8;
const FORGET_AT: usize = 3 * REMEMBERED;
