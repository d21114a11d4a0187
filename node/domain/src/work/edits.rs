//! What people and commands do to a row.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ask, ChildReport, End, Error, Outcome, Parent, Process, Relation, Seen, Snooze, Turn, Work};
use crate::{Edit, projects::Lineage, text};

/// Where and by what a row's work is done. What is not known is left as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "Lineage::is_empty")]
    pub lineage: Lineage,
    pub branch: Option<String>,
    pub agent: Option<String>,
    /// The row fails if this process goes away in the middle of a turn.
    pub process: Option<Process>,
}

#[derive(Clone, Debug, Default)]
pub struct Start<'a> {
    pub title: &'a str,
    pub lane: Option<&'a str>,
    pub parent: Option<Parent>,
    pub place: Place,
    pub machine: &'a str,
}

impl Work<'_> {
    /// Makes a row, or sets one that has ended to work again.
    pub fn start(self, start: Start) -> Result<Edit, Error> {
        let mut edit =
            self.rename(Some(start.title), start.lane)?.and(self.locate(&start.place, start.machine));
        if let Some(parent) = start.parent {
            edit = edit.set("parent", parent);
        }
        Ok(edit.and(self.resume()).and(self.unsettle()))
    }

    /// An empty lane goes back to the branch.
    pub fn rename(self, title: Option<&str>, lane: Option<&str>) -> Result<Edit, Error> {
        let mut edit = Edit::new();
        if let Some(title) = title {
            edit = edit.set("title", title_line(title).ok_or(Error::Empty("title"))?);
        }
        if let Some(lane) = lane {
            edit = edit.set("lane", name(lane));
        }
        Ok(edit)
    }

    /// Sets the status line. An empty one clears it.
    pub fn note(text: &str) -> Edit {
        Edit::new().set("note", status_line(text))
    }

    /// Declares the work over, which leaves nothing to ask.
    pub fn finish(self, outcome: Outcome, reason: Option<&str>) -> Edit {
        let end = End { declared: true, ..End::new(outcome, reason) };
        let is_repeat = self.turn() == Turn::Ended(end.clone());
        self.withdraw(|_| true).and(if is_repeat { Edit::new() } else { self.end_turn(end) })
    }

    /// Notes that the row's process has gone, which ends a turn in progress as `outcome`.
    pub fn exit(self, outcome: Outcome, reason: Option<&str>) -> Edit {
        // An agent that is blocked may raise its hand and quit, and the person must still hear of it.
        let stands = |ask: &Ask| outcome == Outcome::Stopped && ask.prompt().is_none();
        let gone = Edit::new().set("process", None::<Process>).set("exited", true);
        gone.and(self.withdraw(|ask| !stands(ask))).and(self.end_working_turn(outcome, reason))
    }

    pub fn snooze(self, length: SignedDuration, now: Timestamp) -> Result<Edit, Error> {
        let until = now.checked_add(length).ok().filter(|_| length.is_positive() && length <= MAX_SNOOZE);
        let snooze = Snooze { until: until.ok_or(Error::BadSnooze)?, seen: self.seen() };
        Ok(Edit::new().set("snooze", snooze).and(self.unsettle()))
    }

    pub fn wake(self) -> Edit {
        Edit::new().set("snooze", None::<Snooze>)
    }

    pub fn settle(self) -> Edit {
        Edit::new().set("settled", self.seen()).and(self.wake())
    }

    pub fn unsettle(self) -> Edit {
        Edit::new().set("settled", None::<Seen>)
    }

    pub fn mute(self, muted: bool) -> Edit {
        Edit::new().set("muted", muted.then_some(true))
    }

    /// Refuses a decision made on an older sight of the row.
    pub fn check_version(self, seen: Option<&str>) -> Result<(), Error> {
        if seen.is_none_or(|seen| seen == self.version()) { Ok(()) } else { Err(Error::Outdated) }
    }

    /// What this row's `end` writes on its parent.
    pub fn report(self, id: &str, relation: Relation, end: &End, now: Timestamp) -> Edit {
        let (title, failed) = (self.title(), end.is_failure());
        match relation {
            Relation::Peer => {
                let note = format!("Peer {}: {title}", if failed { "failed" } else { "finished" });
                // Their shared stamp shows that the note is still this child's.
                Edit::new().mark("note", status_line(&note)).mark("noteBy", id)
            }
            Relation::Subagent => {
                let message =
                    end.reason.clone().or_else(|| self.last_message()).or_else(|| self.0.get("note"));
                Edit::new()
                    .mark("childReport", ChildReport { id: id.into(), title, failed, message, at: now })
            }
        }
    }

    /// Clears what the row `child` reported here, unless something else has replaced it.
    pub fn clear_report(self, child: &str) -> Edit {
        let mut edit = Edit::new();
        if self.0.get::<String>("noteBy").is_some_and(|by| by == child) {
            edit = edit.set("noteBy", None::<String>);
            if self.0.stamp("noteBy") == self.0.stamp("note") {
                edit = edit.and(Self::note(""));
            }
        }
        if self.0.get::<ChildReport>("childReport").is_some_and(|report| report.id == child) {
            edit = edit.set("childReport", None::<ChildReport>);
        }
        edit
    }

    pub(super) fn locate(self, place: &Place, machine: &str) -> Edit {
        let mut edit = Edit::new().set("machine", machine).set("exited", None::<bool>);
        for (key, value) in [("project", &place.project), ("branch", &place.branch), ("agent", &place.agent)]
        {
            if let Some(value) = value.as_deref().and_then(name) {
                edit = edit.set(key, value);
            }
        }
        // A process number means nothing on another machine.
        if place.process.is_some() || self.machine().as_deref() != Some(machine) {
            edit = edit.set("process", &place.process);
        }
        edit
    }

    pub(super) fn resume(self) -> Edit {
        Edit::new().set("turn", Turn::Working)
    }

    pub(super) fn end_working_turn(self, outcome: Outcome, reason: Option<&str>) -> Edit {
        if self.turn() == Turn::Working { self.end_turn(End::new(outcome, reason)) } else { Edit::new() }
    }

    pub(super) fn end_turn(self, end: End) -> Edit {
        let wake = if end.is_failure() { self.wake() } else { Edit::new() };
        wake.mark("turn", Turn::Ended(end))
    }
}

pub(super) fn title_line(text: &str) -> Option<String> {
    line(text, TITLE_GRAPHEMES)
}

pub(super) fn status_line(text: &str) -> Option<String> {
    line(text, NOTE_GRAPHEMES)
}

pub(super) fn message(text: &str) -> Option<String> {
    let bytes = MESSAGE_GRAPHEMES * BYTES_PER_GRAPHEME;
    Some(text::printable(&text::clip(text.trim(), MESSAGE_GRAPHEMES, bytes))).filter(|text| !text.is_empty())
}

fn name(text: &str) -> Option<String> {
    line(text, NAME_GRAPHEMES)
}

fn line(text: &str, graphemes: usize) -> Option<String> {
    let line = text::one_line(text);
    (!line.is_empty()).then(|| text::clip(&line, graphemes, graphemes * BYTES_PER_GRAPHEME).into_owned())
}

// Display bounds: a title or note is a line or two on a phone, and a message is a screen.
const TITLE_GRAPHEMES: usize = 120;
const NOTE_GRAPHEMES: usize = 200;
const MESSAGE_GRAPHEMES: usize = 1_000;
/// As long as a file name, which is what git makes of a branch.
const NAME_GRAPHEMES: usize = 255;
/// Room for text in any script, though not for a line made only of composed emoji.
const BYTES_PER_GRAPHEME: usize = 8;

const MAX_SNOOZE: SignedDuration = SignedDuration::from_hours(366 * 24);
