//! What coding agents report, in one vocabulary, and what each report does to a row.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Ask, AskKind, AskState, End, Error, Outcome, Parent, Place, Question, Relation, Turn, Waiter, Work,
    asks::{Prompt, check_ask_id},
    check_id, denial,
    edits::{message, title_line},
};
use crate::Edit;

/// `subagent` names one of the chat's built-in subagents, which share its row and outlive its turns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event {
    /// The chat was opened, resumed or compacted. A chat that another started has a title and a parent.
    Opened {
        title: Option<String>,
        parent: Option<String>,
    },
    /// A person sent a prompt.
    Prompted {
        text: String,
    },
    /// A turn began that no person asked for, as when a subagent reports back.
    Resumed,
    /// The turn goes on.
    Busy,
    Asked(Request),
    /// A tool call ran, so it had been approved.
    Ran {
        call: String,
        subagent: Option<String>,
    },
    /// The prompt for this call is gone. With no call, all the prompts of this agent are.
    Cleared {
        call: Option<String>,
        subagent: Option<String>,
    },
    Said {
        message: String,
    },
    /// The agent has had its say. While it is `delegating`, its subagents are still at work.
    Finished {
        message: Option<String>,
        delegating: bool,
    },
    Failed {
        reason: String,
    },
    Interrupted,
    Closed,
}

/// One prompt of an agent's, which may hold several questions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// Random, so that a repeated report is harmless.
    pub id: String,
    /// Names the tool call in the events that follow.
    pub call: String,
    pub subagent: Option<String>,
    pub questions: Vec<Question>,
}

impl Event {
    /// All that it quotes of the agent or the person.
    pub fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Asked(request) => request.questions.iter_mut().flat_map(Question::texts).collect(),
            Self::Prompted { text } | Self::Said { message: text } | Self::Failed { reason: text } => {
                vec![text]
            }
            Self::Opened { title: text, .. } | Self::Finished { message: text, .. } => {
                text.iter_mut().collect()
            }
            Self::Resumed
            | Self::Busy
            | Self::Ran { .. }
            | Self::Cleared { .. }
            | Self::Interrupted
            | Self::Closed => Vec::new(),
        }
    }
}

impl Request {
    /// Each question's options.
    pub fn options(&self) -> Vec<Vec<String>> {
        self.questions.iter().map(|question| question.options.clone()).collect()
    }

    /// The id of each question's ask.
    pub fn asks(&self) -> impl Iterator<Item = String> {
        let several = self.questions.len() > 1;
        (1..=self.questions.len())
            .map(move |n| if several { format!("{}-{n}", self.id) } else { self.id.clone() })
    }
}

impl Work<'_> {
    /// `waiter` is the hook that will wait for the answers to a request.
    pub fn observe(
        self,
        event: Event,
        place: &Place,
        machine: &str,
        waiter: Option<&Waiter>,
        now: Timestamp,
    ) -> Result<Edit, Error> {
        let here = self.locate(place, machine);
        Ok(here.and(match event {
            Event::Opened { title, parent } => self.open(title.as_deref(), parent)?.and(self.stay_ended()),
            Event::Prompted { text } => {
                let edit = self.withdraw(|_| true).and(self.name_once(&text)).and(self.unsettle());
                edit.mark("turn", Turn::Working)
            }
            Event::Resumed => self.resume().and(self.sign_of_life(now)),
            Event::Busy => self.carry_on().and(self.sign_of_life(now)),
            Event::Asked(request) => self.request(request, waiter)?.and(self.carry_on()),
            Event::Ran { call, subagent } => {
                let prompt = Prompt { call, subagent };
                self.ran(&prompt).and(self.carry_on()).and(self.sign_of_life(now))
            }
            Event::Cleared { call, subagent } => {
                self.clear(call.as_deref(), subagent.as_deref()).and(self.sign_of_life(now))
            }
            Event::Said { message } => said(Some(&message)),
            Event::Finished { message, delegating: true } => {
                self.clear(None, None).and(said(message.as_deref()))
            }
            Event::Finished { message, delegating: false } => {
                let edit = self.withdraw(|ask| ask.prompt().is_some()).and(said(message.as_deref()));
                edit.and(self.end_reported_turn(Outcome::Finished, None))
            }
            Event::Failed { reason } => {
                self.clear(None, None).and(self.end_reported_turn(Outcome::Failed, Some(&reason)))
            }
            Event::Interrupted => {
                self.clear(None, None).and(self.end_reported_turn(Outcome::Stopped, Some("Interrupted")))
            }
            Event::Closed => return Ok(self.exit(Outcome::Stopped, Some("Closed in the middle of a turn"))),
        }))
    }

    fn open(self, title: Option<&str>, parent: Option<String>) -> Result<Edit, Error> {
        let edit = title.map_or_else(Edit::new, |title| self.name_once(title));
        let Some(id) = parent else { return Ok(edit) };
        check_id(&id)?;
        Ok(edit.set("parent", Parent { id, relation: Relation::Subagent }))
    }

    /// An answer given while the chat was closed does not set it to work when it is opened again.
    fn stay_ended(self) -> Edit {
        match self.turn() {
            Turn::Ended(end) if self.last_answered() > self.0.stamp("turn") => {
                self.end_turn(End { outcome: Outcome::Stopped, ..end })
            }
            _ => Edit::new(),
        }
    }

    fn name_once(self, text: &str) -> Edit {
        if self.0.cell("title").is_some() { Edit::new() } else { Edit::new().set("title", title_line(text)) }
    }

    fn request(self, request: Request, waiter: Option<&Waiter>) -> Result<Edit, Error> {
        let ids: Vec<_> = request.asks().collect();
        ids.iter().try_for_each(|id| check_ask_id(id))?;
        if ids.iter().any(|id| self.find_ask(id).is_some()) {
            return Ok(Edit::new());
        }
        if ids.len() > self.room_for_asks() {
            return Err(Error::TooManyAsks);
        }
        let prompt = Prompt { call: request.call, subagent: request.subagent };
        let room = self.room_for_detail() / ids.len().max(1);
        let raise = |(id, question): (&String, Question)| {
            let (question, is_readable) = question.fitted(room);
            // With nothing waiting, only the agent's own prompt can answer it.
            self.raise(id, question, Some(prompt.clone()), waiter.filter(|_| is_readable))
        };
        Ok(ids.iter().zip(request.questions).map(raise).fold(self.tidy(), Edit::and))
    }

    fn ran(self, prompt: &Prompt) -> Edit {
        let of_call = || self.asks().filter(|ask| ask.prompt().as_ref() == Some(prompt));
        // The same call may be queued twice, and the first asked is the first to run.
        if let Some(first) =
            of_call().filter(|ask| ask.state() != AskState::Closed).map(|ask| ask.stamp).min()
        {
            return self.withdraw(|ask| ask.stamp == first);
        }
        // Nothing tells a waiting hook of an approval at the prompt. A denial that it then passes on is ignored.
        let was_denied = |ask: &Ask| {
            ask.question().kind == AskKind::Approval
                && ask.accepted().is_some_and(|answer| denial(&answer.text).is_some())
                && Some(ask.stamp) >= self.0.stamp("turn")
        };
        of_call().max_by_key(|ask| ask.stamp).filter(was_denied).map_or_else(Edit::new, |ask| ask.close(None))
    }

    fn clear(self, call: Option<&str>, subagent: Option<&str>) -> Edit {
        let fits = |prompt: Prompt| {
            prompt.subagent.as_deref() == subagent && call.is_none_or(|call| call == prompt.call)
        };
        self.withdraw(|ask| ask.prompt().is_some_and(fits))
    }

    /// Tools at work mean a turn, though its start was missed: a queued prompt begins with no event.
    fn carry_on(self) -> Edit {
        match self.0.get("turn") {
            None | Some(Turn::Ended(End { outcome: Outcome::Finished, declared: false, .. })) => {
                self.resume()
            }
            Some(_) => Edit::new(),
        }
    }

    /// Agents report one end several times, and the first says most.
    fn end_reported_turn(self, outcome: Outcome, reason: Option<&str>) -> Edit {
        let is_news = match self.turn() {
            Turn::Ended(End { outcome: Outcome::Finished, declared: false, .. }) => {
                outcome == Outcome::Failed
            }
            Turn::Ended(_) => self.0.cell("turn").is_none(),
            Turn::Working => true,
        };
        if is_news { self.end_turn(End::new(outcome, reason)) } else { Edit::new() }
    }

    fn sign_of_life(self, now: Timestamp) -> Edit {
        let is_due = !self.0.is_empty() && now.duration_since(self.updated_at()) >= SIGN_OF_LIFE;
        if is_due { Edit::new().mark("active", true) } else { Edit::new() }
    }
}

fn said(text: Option<&str>) -> Edit {
    text.and_then(message).map_or_else(Edit::new, |message| Edit::new().set("lastMessage", message))
}

/// A busy agent writes at most this often to show that it is not silent, however many tools it runs.
const SIGN_OF_LIFE: SignedDuration = SignedDuration::from_mins(4);
