//! A row as people see it, with everything derived, so that no client needs the rules.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ask, AskKind, ChildReport, Delivery, End, Outcome, Phase, Relation, SILENCE, Turn, Work};
use crate::{ids, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub id: String,
    /// The id was chosen, though it looks generated, so it is never abbreviated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub chosen_id: bool,
    pub title: String,
    #[serde(flatten)]
    pub status: Status,
    pub note: Option<String>,
    pub last_message: Option<String>,
    /// Why it failed or stopped.
    pub reason: Option<String>,
    /// The open ones, oldest first.
    pub asks: Vec<AskView>,
    /// The last few, newest first.
    pub answers: Vec<AnswerView>,
    pub machine: Option<String>,
    pub machine_id: Option<String>,
    pub project: Option<String>,
    pub lane: Option<String>,
    pub agent: Option<String>,
    pub parent_id: Option<String>,
    #[serde(rename = "type")]
    pub relation: Option<Relation>,
    pub child_report: Option<ChildReport>,
    pub activity: Activity,
    pub muted: bool,
    /// What the status becomes if nothing but time passes, in order.
    pub upcoming: Vec<Upcoming>,
    /// Sent back with a decision, it has the decision refused if the row has since asked or ended.
    pub version: String,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

/// The part of a row that time changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    pub phase_label: String,
    /// Its process has died, its machine is offline or it has gone silent.
    pub stale: bool,
    pub stale_label: Option<String>,
    #[schemars(with = "Option<String>")]
    pub snoozed_until: Option<Timestamp>,
    pub actions: Vec<Verb>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upcoming {
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub status: Status,
}

/// What a person may do to a row. Each is the action `work.<verb>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Snooze,
    Wake,
    Mute,
    Unmute,
    Settle,
    Unsettle,
    Delete,
}

/// What the work itself is doing, snoozed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    Active,
    AwaitingInput,
    /// Between turns.
    Idle,
    /// Declared done or failed, closed, or settled.
    Terminal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AskView {
    pub id: String,
    pub kind: AskKind,
    pub text: String,
    pub options: Vec<String>,
    pub answerable: bool,
    /// Several options may be picked, joined with ", ".
    pub multiple: bool,
    pub free_text: bool,
    /// The whole command, diff or plan.
    pub detail: Option<String>,
    pub folder: Option<String>,
    /// What to do when it is not answerable.
    pub hint: Option<String>,
    #[schemars(with = "String")]
    pub asked_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerView {
    pub ask_id: String,
    pub question: String,
    pub text: String,
    /// The id of the device that answered.
    pub by: String,
    pub state: Delivery,
    pub label: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// What the viewer knows of the machine that a row runs on.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub name: Option<String>,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// It is online, or nothing says otherwise.
    #[default]
    Fine,
    Offline,
    /// The viewer has lost the relay, which may be that very machine.
    CutOff,
}

impl Work<'_> {
    pub fn row(self, id: &str, machine: Machine, now: Timestamp) -> Row {
        let (turn, parent) = (self.turn(), self.parent());
        let mut open: Vec<_> = self.open_asks().collect();
        open.sort_by_key(|ask| ask.stamp);
        let status = self.status(&machine, now);
        let activity = match &turn {
            _ if status.phase == Phase::Settled => Activity::Terminal,
            _ if !open.is_empty() => Activity::AwaitingInput,
            Turn::Working => Activity::Active,
            Turn::Ended(end) if end.declared || self.has_exited() => Activity::Terminal,
            Turn::Ended(_) => Activity::Idle,
        };
        Row {
            id: id.into(),
            chosen_id: ids::is_chosen(self.0),
            title: self.title(),
            note: self.0.get("note"),
            last_message: self.last_message(),
            reason: if let Turn::Ended(end) = turn { end.reason } else { None },
            asks: open.into_iter().map(|ask| ask.view(&machine)).collect(),
            answers: self.answer_views(&machine),
            machine_id: self.machine(),
            project: self.project(),
            lane: self.lane(),
            agent: self.agent(),
            relation: parent.as_ref().map(|parent| parent.relation),
            parent_id: parent.map(|parent| parent.id),
            child_report: self.0.get("childReport"),
            activity,
            muted: self.is_muted(),
            upcoming: self.upcoming(&status, &machine, now),
            version: self.version(),
            updated_at: self.updated_at(),
            status,
            machine: machine.name,
        }
    }

    fn status(self, machine: &Machine, now: Timestamp) -> Status {
        let phase = self.phase(now);
        let stale_label = match phase {
            Phase::Working | Phase::NeedsYou if machine.reach != Reach::Fine => {
                let state = if machine.reach == Reach::Offline { "offline" } else { "out of reach" };
                Some(format!("{} is {state}", machine.label()))
            }
            Phase::Working if self.silent_at().is_some_and(|silent| silent <= now) => {
                Some("Gone silent".into())
            }
            Phase::Failed if matches!(self.turn(), Turn::Ended(End { outcome: Outcome::Died, .. })) => {
                Some("Process died".into())
            }
            _ => None,
        };
        let mute = if self.is_muted() { Verb::Unmute } else { Verb::Mute };
        Status {
            phase,
            phase_label: phase.label().into(),
            stale: stale_label.is_some(),
            stale_label,
            snoozed_until: if phase == Phase::Snoozed { self.snoozed_until() } else { None },
            actions: match phase {
                Phase::Settled => vec![Verb::Unsettle, Verb::Delete],
                Phase::Snoozed => vec![Verb::Wake, mute, Verb::Settle, Verb::Delete],
                _ => vec![Verb::Snooze, mute, Verb::Settle, Verb::Delete],
            },
        }
    }

    fn upcoming(self, present: &Status, machine: &Machine, now: Timestamp) -> Vec<Upcoming> {
        let mut times = [present.snoozed_until, self.silent_at()];
        times.sort();
        let mut upcoming = Vec::<Upcoming>::new();
        for at in times.into_iter().flatten().filter(|&at| at > now) {
            let status = self.status(machine, at);
            if &status != upcoming.last().map_or(present, |last| &last.status) {
                upcoming.push(Upcoming { at, status });
            }
        }
        upcoming
    }

    /// A tracked command has nothing to say until it ends, and its process is watched.
    fn silent_at(self) -> Option<Timestamp> {
        let is_command = self.process().is_some() && self.agent().is_none();
        self.updated_at().checked_add(SILENCE).ok().filter(|_| !is_command)
    }

    fn answer_views(self, machine: &Machine) -> Vec<AnswerView> {
        let mut answers: Vec<_> =
            self.asks().flat_map(|ask| ask.answers().into_iter().map(move |answer| (ask, answer))).collect();
        answers.sort_by_key(|(_, answer)| std::cmp::Reverse(answer.stamp));
        let views = answers.into_iter().take(ANSWERS_SHOWN).map(|(ask, answer)| AnswerView {
            ask_id: ask.id.into(),
            question: text::clip(&ask.summary(), 120, 480).into_owned(),
            label: match answer.delivery {
                Delivery::Waiting => format!("Waiting for {}", machine.label()),
                Delivery::Delivered => "Delivered".into(),
                Delivery::Saved => "Saved on the row".into(),
                Delivery::TooLate => "Too late".into(),
            },
            // The asker reads a saved one from here.
            text: answer.masked.filter(|_| answer.delivery != Delivery::Saved).unwrap_or(answer.text),
            by: answer.by,
            state: answer.delivery,
            at: answer.stamp.time(),
        });
        views.collect()
    }
}

impl Row {
    /// Brings the status up to `now`.
    pub fn advance(&mut self, now: Timestamp) {
        let due = self.upcoming.partition_point(|upcoming| upcoming.at <= now);
        if let Some(upcoming) = self.upcoming.drain(..due).next_back() {
            self.status = upcoming.status;
        }
    }
}

impl Ask<'_> {
    fn view(self, machine: &Machine) -> AskView {
        let (question, answerable) = (self.question(), self.is_answerable());
        AskView {
            id: self.id.into(),
            kind: question.kind,
            text: question.text,
            options: question.options,
            answerable,
            multiple: question.multiple,
            free_text: question.kind == AskKind::Question,
            detail: self.detail(),
            folder: question.folder,
            hint: (!answerable)
                .then(|| format!("Answer this at the agent's own prompt on {}", machine.label())),
            asked_at: self.stamp.time(),
        }
    }
}

impl Machine {
    fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("its machine")
    }
}

/// Enough for the four questions of one prompt, answered from two devices.
const ANSWERS_SHOWN: usize = 8;
