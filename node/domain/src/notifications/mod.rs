//! The inbox: what a notification holds, whether it rings ([`decide`]), where pushes go ([`route`]) and what
//! became of each ([`delivery`]).

mod decide;
pub mod delivery;
pub mod route;
mod storm;

pub use decide::{Channel, Ring, Situation, Suppression, decide};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use storm::{Admission, Storm};

use crate::{
    Edit, Fields,
    kinds::Filing,
    settings::{Setting, Settings, catalogue},
    text,
};

/// One document for each notification.
pub const KIND: &str = "notification";
/// The shelf of questions that still want an answer.
pub const ASKING: &str = "asking";
pub const UNREAD: &str = "unread";
pub const READ: &str = "read";
pub const DISMISSED: &str = "dismissed";

/// The rows of the matrix in the settings catalogue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    InterventionRequired,
    MissionComplete,
    MissionFailed,
    BudgetWarning,
    BudgetCapReached,
    ConflictDetected,
    PrStatusChange,
    AutomationTriggered,
    AutomationCompleted,
    CtoDelegationRequest,
    #[default]
    Message,
    DeviceAdded,
    DeviceRemoved,
}

impl Event {
    pub fn name(self) -> String {
        let name = serde_json::to_value(self).and_then(serde_json::from_value);
        name.expect("an event serializes as its name")
    }

    pub fn label(self) -> &'static str {
        self.setting(Channel::InApp).label
    }

    /// Whether no setting can change what `channel` does with this event.
    pub fn is_fixed(self, channel: Channel) -> bool {
        self.setting(channel).locked
    }

    fn setting(self, channel: Channel) -> &'static Setting {
        let key = format!("notifications.{}.{}", self.name(), channel.name());
        catalogue::find(&key).expect("the matrix has every event")
    }
}

/// What a domain has to say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notice {
    pub event: Event,
    pub title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask: Option<Ask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// How long the turn that finished took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<SignedDuration>,
    /// Its row is muted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub muted: bool,
}

/// An ask that can be answered from the notification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub id: String,
    pub approval: bool,
}

impl Notice {
    /// Any text will do, since it is made to fit when it is raised.
    pub fn new(event: Event, title: impl AsRef<str>, body: impl AsRef<str>) -> Self {
        Self { event, title: title.as_ref().into(), body: body.as_ref().into(), ..Self::default() }
    }

    /// The write that creates it. Every machine's desktop needs to know of a mute that only this one may have.
    pub fn raise(self, machine: &str, now: Timestamp, settings: &Settings) -> Edit {
        let unlisted = settings.notifies(&self.event.name(), Channel::InApp.name()) == Some(false);
        Edit::new()
            .set("raised", Raised { notice: self.fitted(), machine: machine.into(), at: now })
            .set("unlisted", unlisted.then_some(true))
            .set("muted", settings.get::<bool>("notifications.muted").then_some(true))
    }

    /// The write that creates the subject of a test push, which is for neither the inbox nor the desktop.
    pub fn test(machine: &str, now: Timestamp) -> Edit {
        let notice = Self::new(Event::Message, "Test push", "Belfry can reach this phone.");
        notice.raise(machine, now, &Settings::default()).set("unlisted", true).set("muted", true)
    }

    /// Printable and cut to fit. An empty title becomes the event's label.
    fn fitted(self) -> Self {
        let title = text::one_line(&text::clip(self.title.trim(), TITLE_GRAPHEMES, TITLE_BYTES));
        Self {
            title: if title.is_empty() { self.event.label().into() } else { title },
            body: text::printable(&text::clip(self.body.trim(), BODY_BYTES, BODY_BYTES)),
            ..self
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub notice: Notice,
    /// The id of the machine that raised it.
    pub machine: String,
    pub created_at: Timestamp,
    pub read: bool,
    pub dismissed: bool,
    /// What it told of has ended, as when a question is answered.
    pub over: bool,
    /// The settings keep its event out of the inbox.
    pub unlisted: bool,
    /// Its project or machine was muted when it was raised.
    pub muted: bool,
}

impl Notification {
    /// `None` if only a late mark is left of an expired one, or its event is from a newer version.
    pub fn read(fields: &Fields) -> Option<Self> {
        let Raised { notice, machine, at } = fields.get("raised")?;
        let [read, dismissed, over, unlisted, muted] =
            ["read", "dismissed", "over", "unlisted", "muted"].map(|key| fields.get(key).unwrap_or(false));
        Some(Self {
            notice,
            machine,
            created_at: at,
            read: read || dismissed || over,
            dismissed,
            over,
            unlisted,
            muted,
        })
    }

    pub fn is_question(&self) -> bool {
        self.notice.event == Event::InterventionRequired
    }

    /// Its title for a banner, which has to say what happened and where.
    pub fn headline(&self, machine: &str) -> String {
        let Notice { event, title, project, work_id, .. } = &self.notice;
        let what = match event {
            Event::MissionComplete if work_id.is_some() => format!("Done: {title}"),
            Event::MissionFailed if work_id.is_some() => format!("Failed: {title}"),
            _ => title.clone(),
        };
        let project = project.as_deref().and_then(|project| project.rsplit('/').next());
        let parts =
            [Some(&*what), project, Some(machine)].into_iter().flatten().filter(|part| !part.is_empty());
        text::one_line(&parts.collect::<Vec<_>>().join(" · "))
    }

    /// How long after it was raised it is still worth a push.
    pub fn lifetime(&self) -> SignedDuration {
        SignedDuration::from_hours(if self.is_question() { 72 } else { 12 })
    }

    pub fn shelf(&self) -> &'static str {
        match (self.dismissed || self.unlisted, self.read, self.is_question()) {
            (true, _, _) => DISMISSED,
            (_, true, _) => READ,
            (_, _, true) => ASKING,
            _ => UNREAD,
        }
    }
}

/// Each mark is a fact of its own and is never cleared, so marks made on different devices add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Read,
    Dismissed,
    Over,
}

impl Mark {
    pub fn edit(self) -> Edit {
        let key = match self {
            Self::Read => "read",
            Self::Dismissed => "dismissed",
            Self::Over => "over",
        };
        Edit::new().set(key, true)
    }

    pub fn is_on(self, notification: &Notification) -> bool {
        match self {
            Self::Read => notification.read,
            Self::Dismissed => notification.dismissed,
            Self::Over => notification.over,
        }
    }
}

pub fn file(fields: &Fields) -> Filing {
    match Notification::read(fields) {
        Some(notification) => Filing {
            shelf: notification.shelf(),
            rank: notification.created_at.as_microsecond(),
            tag: notification.notice.work_id,
            machine: None,
        },
        None => Filing { shelf: DISMISSED, ..Filing::default() },
    }
}

#[derive(Serialize, Deserialize)]
struct Raised {
    notice: Notice,
    machine: String,
    at: Timestamp,
}

const TITLE_GRAPHEMES: usize = 200;
const TITLE_BYTES: usize = 1024;
/// Twice what any push can carry. A row's own page has the whole of a longer question.
const BODY_BYTES: usize = 8192;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stamp;

    #[test]
    fn the_matrix_and_the_events_name_the_same_things() {
        let rows =
            catalogue::all().filter_map(|it| it.key.strip_prefix("notifications.")?.strip_suffix(".inApp"));
        let events: Vec<Event> = rows.map(|name| serde_json::from_value(name.into()).unwrap()).collect();
        assert_eq!(events.len(), Event::DeviceRemoved as usize + 1);
    }

    #[test]
    fn a_notice_always_has_a_printable_title() {
        assert_eq!(Notice::new(Event::MissionFailed, " \n", "").fitted().title, "Mission failed");
        assert_eq!(Notice::new(Event::Message, "a\n\x1b[2J", "").fitted().title, "a \u{fffd}[2J");
    }

    #[test]
    fn moves_from_shelf_to_shelf() {
        let mut fields = Fields::default();
        let mut shelf = |edit| {
            fields.apply(edit, Stamp::default());
            file(&fields).shelf
        };
        let ask = Notice::new(Event::InterventionRequired, "Deploy?", "");
        assert_eq!(shelf(ask.raise("laptop", Timestamp::UNIX_EPOCH, &Settings::default())), ASKING);
        assert_eq!(shelf(Mark::Over.edit()), READ);
        assert_eq!(shelf(Mark::Dismissed.edit()), DISMISSED);
    }
}
