//! Work rows: one document for each agent chat or tracked command.
//!
//! A row stores facts: how its turn stands, its asks and their answers, and what the person had seen when they
//! snoozed or settled it. [`Work`] reads those facts and plans each write as an [`Edit`](crate::Edit), and
//! [`Row`] is what people are shown. The phase is never stored.

mod asks;
mod edits;
mod event;
mod question;
mod receipts;
mod row;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    asks::{ASK_KEYS, Answer, Ask, AskState, Delivery, MAX_OPEN_ASKS, Waiter},
    edits::{Place, Start},
    event::{Event, Request},
    question::{ALLOW, AskKind, DENY, Question, denial},
    receipts::{Effect, Receipt, Receipts},
    row::{Activity, AnswerView, AskView, Machine, Reach, Row, Status, Upcoming, Verb},
};
use crate::{Fields, Stamp, kinds::Filing};

pub const KIND: &str = "work";

/// The facts of one row.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a>(pub &'a Fields);

/// In the order of the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    NeedsYou,
    Failed,
    Working,
    Done,
    Snoozed,
    Settled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Turn {
    Working,
    Ended(End),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// Said with `work done` or `work fail`, so the hooks that follow in the same turn do not overrule it.
    pub declared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Finished,
    Failed,
    /// The person stopped it, or has not started it, so nobody needs telling.
    Stopped,
    /// The process went away in the middle of a turn.
    Died,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    pub id: String,
    #[serde(rename = "type")]
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Relation {
    /// Its end wakes whoever waits on the parent.
    Subagent,
    /// Its end leaves a note on the parent.
    Peer,
}

/// The end of a subagent, kept on its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildReport {
    pub id: String,
    pub title: String,
    pub failed: bool,
    pub message: Option<String>,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// A process on the machine that wrote it down.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub pid: i32,
    /// Tells it from a later process with the same number.
    pub birth: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the {0} cannot be empty")]
    Empty(&'static str),
    #[error("the {what} is longer than {bytes} bytes; shorten it")]
    TooLong { what: &'static str, bytes: usize },
    #[error("an id is 1 to {MAX_ID_BYTES} bytes with no spaces or control characters")]
    BadId,
    #[error("an ask takes at most {} options", question::MAX_OPTIONS)]
    TooManyOptions,
    #[error("this row already has {MAX_OPEN_ASKS} open asks; wait for some to be answered")]
    TooManyAsks,
    #[error("this row has no room to show all of that; shorten it, or wait for other asks to be answered")]
    Unreadable,
    #[error("this row has no open ask to answer")]
    NothingAsked,
    #[error("this row has no ask {0:?}; `belfry work show` lists its asks")]
    NoSuchAsk(String),
    #[error("more than one ask is open; choose with --ask: {0}")]
    WhichAsk(String),
    #[error("too late: that ask was already answered or withdrawn")]
    TooLate,
    #[error("that ask can only be answered at the agent's own prompt")]
    NotAnswerable,
    #[error("an approval is answered `allow`, `deny` or `deny: REASON`")]
    NotADecision,
    #[error("a snooze lasts from one second to a year")]
    BadSnooze,
    #[error("the row has changed since you saw it; look at it again")]
    Outdated,
    #[error(
        "a parent and a type go together: `subagent` if the parent waits for this row's result and should be \
         woken when it ends, or `peer` if it runs on its own and should only leave a note"
    )]
    UntypedParent,
    #[error("a row cannot be its own parent")]
    OwnParent,
}

impl Work<'_> {
    pub fn title(self) -> String {
        let untitled = || self.agent().map_or("Untitled".into(), |agent| format!("New {agent} chat"));
        self.0.get("title").unwrap_or_else(untitled)
    }

    pub fn agent(self) -> Option<String> {
        self.0.get("agent")
    }

    /// The id of the device that it runs on.
    pub fn machine(self) -> Option<String> {
        self.0.get("machine")
    }

    pub fn project(self) -> Option<String> {
        self.0.get("project")
    }

    /// A lane that someone named outlasts a change of branch.
    pub fn lane(self) -> Option<String> {
        self.0.get("lane").or_else(|| self.0.get("branch"))
    }

    pub fn parent(self) -> Option<Parent> {
        self.0.get("parent")
    }

    pub fn process(self) -> Option<Process> {
        self.0.get("process")
    }

    /// Its own process and those that wait for its answers. Each is on the machine that recorded it.
    pub fn processes(self) -> impl Iterator<Item = (String, Process)> {
        let own = self.process().and_then(|process| Some((self.machine()?, process)));
        let waiters = self.0.under("waiter/").filter_map(|(_, cell)| cell.value::<Waiter>());
        waiters.map(|waiter| (waiter.machine, waiter.process)).chain(own)
    }

    pub fn last_message(self) -> Option<String> {
        self.0.get("lastMessage")
    }

    pub fn is_muted(self) -> bool {
        self.0.get("muted") == Some(true)
    }

    pub fn turn(self) -> Turn {
        // An answer resumes the row by being read, not by a write, so one that proves too late resumes nothing.
        match self.0.get("turn") {
            Some(Turn::Working) => Turn::Working,
            _ if !self.has_exited() && self.last_answered() > self.0.stamp("turn") => Turn::Working,
            turn => turn.unwrap_or(Turn::Ended(End::new(Outcome::Stopped, None))),
        }
    }

    /// The stamp of the end of its turn, unless it has resumed.
    pub fn ended_at(self) -> Option<Stamp> {
        self.0.stamp("turn").filter(|_| self.turn() != Turn::Working)
    }

    /// When the person last set it going, or its turn ended.
    pub fn turn_since(self) -> Timestamp {
        self.0.stamp("turn").max(self.last_answered()).unwrap_or_default().time()
    }

    pub fn phase(self, now: Timestamp) -> Phase {
        match self.put_away() {
            Some(Phase::Snoozed) if self.snoozed_until().is_some_and(|until| until <= now) => {
                self.own_phase()
            }
            put_away => put_away.unwrap_or_else(|| self.own_phase()),
        }
    }

    /// Changes whenever the row asks or its turn begins or ends: whatever might change a person's mind.
    pub fn version(self) -> String {
        self.last_moved().micros.to_string()
    }

    /// Snoozed rows stay on their shelf when their time is up, since filing knows no time.
    pub fn filing(self) -> Filing {
        let shelf = self.put_away().unwrap_or_else(|| self.own_phase());
        let moved = if shelf == Phase::Settled { self.0.stamp("settled") } else { None };
        let rank = moved.unwrap_or_else(|| self.last_moved()).micros.try_into().unwrap_or(i64::MAX);
        Filing { shelf: shelf.name(), rank, tag: self.lane(), machine: self.machine() }
    }

    fn has_exited(self) -> bool {
        self.0.get("exited") == Some(true)
    }

    fn own_phase(self) -> Phase {
        match self.turn() {
            _ if self.open_asks().next().is_some() => Phase::NeedsYou,
            Turn::Working => Phase::Working,
            Turn::Ended(end) if end.is_failure() => Phase::Failed,
            Turn::Ended(_) => Phase::Done,
        }
    }

    fn put_away(self) -> Option<Phase> {
        if self.0.get("settled").is_some_and(|seen| self.asks_nothing_new(&seen)) {
            return Some(Phase::Settled);
        }
        self.snoozed_until().map(|_| Phase::Snoozed)
    }

    /// The end of a snooze that nothing has cut short, even if it is past.
    fn snoozed_until(self) -> Option<Timestamp> {
        let Snooze { until, seen } = self.0.get("snooze")?;
        let failed = matches!(self.turn(), Turn::Ended(end) if end.is_failure());
        (self.asks_nothing_new(&seen) && !(failed && self.0.stamp("turn") != seen.turn)).then_some(until)
    }

    fn asks_nothing_new(self, seen: &Seen) -> bool {
        self.open_asks().all(|ask| seen.asks.iter().any(|id| id == ask.id))
    }

    fn seen(self) -> Seen {
        Seen { asks: self.open_asks().map(|ask| ask.id.into()).collect(), turn: self.0.stamp("turn") }
    }

    fn last_moved(self) -> Stamp {
        self.0.under("ask/").map(|(_, cell)| cell.stamp).chain(self.0.stamp("turn")).max().unwrap_or_default()
    }

    fn updated_at(self) -> Timestamp {
        self.0.newest().unwrap_or_default().time()
    }
}

impl Phase {
    pub const ALL: [Self; 6] =
        [Self::NeedsYou, Self::Failed, Self::Working, Self::Done, Self::Snoozed, Self::Settled];

    /// Its name in JSON, and the name of its shelf.
    pub const fn name(self) -> &'static str {
        match self {
            Self::NeedsYou => "needs_you",
            Self::Failed => "failed",
            Self::Working => "working",
            Self::Done => "done",
            Self::Snoozed => "snoozed",
            Self::Settled => "settled",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::NeedsYou => "Needs you",
            Self::Failed => "Failed",
            Self::Working => "Working",
            Self::Done => "Done",
            Self::Snoozed => "Snoozed",
            Self::Settled => "Settled",
        }
    }
}

impl End {
    pub fn is_failure(&self) -> bool {
        matches!(self.outcome, Outcome::Failed | Outcome::Died)
    }

    fn new(outcome: Outcome, reason: Option<&str>) -> Self {
        Self { outcome, reason: reason.and_then(edits::status_line), declared: false }
    }
}

/// Checks the id of a new row or ask.
pub fn check_id(id: &str) -> Result<(), Error> {
    let is_plain = !id.contains(char::is_whitespace) && crate::text::printable(id) == id;
    if is_plain && (1..=MAX_ID_BYTES).contains(&id.len()) { Ok(()) } else { Err(Error::BadId) }
}

/// What the person knew of when they put a row away. Clocks cannot say: an ask made on a machine that had not
/// synced may be older than the snooze and still be news.
#[derive(Serialize, Deserialize)]
struct Seen {
    asks: Vec<String>,
    turn: Option<Stamp>,
}

#[derive(Serialize, Deserialize)]
struct Snooze {
    until: Timestamp,
    seen: Seen,
}

/// Settled rows beyond this many are deleted, oldest first: about a year of heavy use.
pub const KEEP_SETTLED: usize = 10_000;

/// Agents' own ids are UUIDs or shorter.
const MAX_ID_BYTES: usize = 128;

/// A working row is shown as silent after this long. Agents end a shell command after ten minutes.
const SILENCE: SignedDuration = SignedDuration::from_mins(15);
