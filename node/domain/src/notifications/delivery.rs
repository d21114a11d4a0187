//! The push log: what was decided for one notification and one route, and what then became of it.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Notification, Ring};
use crate::{Edit, Fields, kinds::Filing, text};

/// One document for each push, under its job's key.
pub const KIND: &str = "push";
/// Shelves expire apart, so that a storm of suppressed pushes cannot displace one that may yet be cancelled.
pub const WAITING: &str = "waiting";
pub const ENDED: &str = "ended";
pub const SUPPRESSED: &str = "suppressed";
/// Outcomes whose push has no record here, as when they overtake it.
pub const UNCLAIMED: &str = "unclaimed";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decided {
    pub notification: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_id: Option<String>,
    pub title: String,
    pub route: String,
    pub service: String,
    /// See [`Route::address`](super::route::Route::address).
    pub address: String,
    pub at: Timestamp,
    pub plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Plan {
    Suppress(String),
    /// A digest stands for a storm, in place of its own text.
    Send {
        ring: Ring,
        digest: bool,
    },
}

impl Decided {
    /// With no service or address yet.
    pub fn new(id: &str, notification: &Notification, route: &str, plan: Plan, at: Timestamp) -> Self {
        let (work_id, title) = (notification.notice.work_id.clone(), title(&notification.notice.title));
        let (service, address) = Default::default();
        Self { notification: id.into(), work_id, title, route: route.into(), service, address, at, plan }
    }

    pub fn record(self) -> Edit {
        Edit::new().set("decided", self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Suppressed,
    Held,
    Queued,
    Retrying,
    Cancelled,
    Failed,
    /// By the provider.
    Accepted,
    /// By the phone.
    Received,
}

/// A step in a push's life.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub state: State,
    pub reason: Option<String>,
    pub at: Timestamp,
}

impl Progress {
    /// Each state has its own key, so the news may come in any order and to any machine.
    pub fn record(state: State, reason: Option<&str>, at: Timestamp) -> Edit {
        let reason = reason.map(|reason| text::one_line(&text::clip(reason, REASON_BYTES, REASON_BYTES)));
        Edit::new().set(format!("progress/{state:?}"), Self { state, reason, at })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub decided: Decided,
    /// The furthest that it is known to have come.
    pub progress: Option<Progress>,
}

impl Delivery {
    pub fn read(fields: &Fields) -> Option<Self> {
        let steps = fields.under("progress/").filter_map(|(_, cell)| cell.value::<Progress>());
        Some(Self { decided: fields.get("decided")?, progress: steps.max_by_key(|step| step.state as u8) })
    }

    /// Whether the relay may still send it.
    pub fn is_waiting(&self) -> bool {
        matches!(self.decided.plan, Plan::Send { .. })
            && self.progress.as_ref().is_none_or(|progress| progress.state == State::Retrying)
    }

    pub fn status(&self, now: Timestamp) -> Progress {
        let at = self.decided.at;
        let (state, reason) = match (&self.progress, &self.decided.plan) {
            (Some(progress), _) => return progress.clone(),
            (None, Plan::Suppress(reason)) => (State::Suppressed, Some(reason.as_str())),
            (None, &Plan::Send { ring, digest })
                if now.duration_since(at).as_secs() < ring.hold_seconds.into() =>
            {
                (
                    State::Held,
                    Some(if digest { "it stands for a storm" } else { "you were just at a machine" }),
                )
            }
            (None, Plan::Send { .. }) => (State::Queued, None),
        };
        Progress { state, reason: reason.map(Into::into), at }
    }
}

/// As much of a notification's title as the log keeps.
pub fn title(whole: &str) -> String {
    text::clip(whole, 80, 320).into_owned()
}

/// What is wrong with a route, judged by its latest pushes, newest first.
pub fn trouble(latest: &[Delivery], gives_receipts: bool, now: Timestamp) -> Option<String> {
    let steps =
        || latest.iter().filter_map(|it| it.progress.as_ref()).filter(|it| it.state != State::Cancelled);
    let is_overdue = |step: &Progress| now.duration_since(step.at) > OVERDUE;
    let failures = steps().take_while(|step| matches!(step.state, State::Failed | State::Retrying)).count();
    let newest = steps().next()?;
    if failures >= STREAK
        || failures == steps().count()
        || (newest.state == State::Retrying && is_overdue(newest))
    {
        return Some(format!("pushes are failing: {}", newest.reason.as_deref().unwrap_or_default()));
    }
    let unreceived = steps().take_while(|step| step.state != State::Received);
    let lost = unreceived.filter(|step| step.state == State::Accepted && is_overdue(step)).count();
    (gives_receipts && lost >= STREAK).then(|| {
        format!(
            "its last {lost} pushes were accepted but not received; open the app and check that it may notify"
        )
    })
}

/// How many of a route's latest pushes [`trouble`] needs.
pub const JUDGED: usize = 10;

pub fn file(fields: &Fields) -> Filing {
    let Some(delivery) = Delivery::read(fields) else {
        let rank = fields.newest().map_or(0, |stamp| stamp.time().as_microsecond());
        return Filing { shelf: UNCLAIMED, rank, ..Filing::default() };
    };
    let shelf = match delivery.decided.plan {
        Plan::Suppress(_) => SUPPRESSED,
        Plan::Send { .. } if delivery.is_waiting() => WAITING,
        Plan::Send { .. } => ENDED,
    };
    Filing {
        shelf,
        rank: delivery.decided.at.as_microsecond(),
        tag: Some(delivery.decided.route),
        machine: None,
    }
}

/// One failure after a success is weather.
const STREAK: usize = 3;
/// Longer than a lift or a tunnel.
const OVERDUE: SignedDuration = SignedDuration::from_mins(10);
const REASON_BYTES: usize = 500;

#[cfg(test)]
mod tests {
    use super::{State::*, *};
    use crate::Stamp;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn delivery(states: &[State]) -> Delivery {
        let plan = Plan::Send { ring: Ring { quiet: false, hold_seconds: 30, preview: true }, digest: false };
        let [notification, title, route, service, address] = [""; 5].map(String::from);
        let mut fields = Fields::default();
        fields.apply(
            Decided { notification, work_id: None, title, route, service, address, at: START, plan }.record(),
            Stamp::default(),
        );
        for &state in states {
            fields.apply(Progress::record(state, Some("BadTopic"), START), Stamp::default());
        }
        Delivery::read(&fields).unwrap()
    }

    #[test]
    fn the_furthest_step_counts_in_whatever_order_the_news_comes() {
        let state =
            |states, seconds| delivery(states).status(START + SignedDuration::from_secs(seconds)).state;
        assert_eq!(state(&[], 29), Held);
        assert_eq!(state(&[], 30), Queued);
        assert_eq!(state(&[Received, Accepted, Retrying], 0), Received);
        // It had already gone when the cancellation reached the relay.
        assert_eq!(state(&[Cancelled, Accepted], 0), Accepted);
    }

    #[test]
    fn warns_of_a_streak_of_failures_or_of_silence() {
        let trouble = |states: &[State], receipts, minutes| {
            let latest: Vec<_> = states.iter().map(|&state| delivery(&[state])).collect();
            trouble(&latest, receipts, START + SignedDuration::from_mins(minutes))
        };
        assert_eq!(trouble(&[Failed, Failed, Received], true, 0), None);
        let failing = Some("pushes are failing: BadTopic".into());
        assert_eq!(trouble(&[Failed, Cancelled, Failed, Retrying, Received], true, 0), failing);
        assert_eq!(trouble(&[Failed], true, 0), failing);
        assert_eq!(trouble(&[Retrying, Received], true, 11), failing);
        assert_eq!(trouble(&[Accepted; 3], true, 9), None);
        assert!(trouble(&[Accepted; 3], true, 11).unwrap().contains("not received"));
        assert_eq!(trouble(&[Accepted; 3], false, 11), None);
        assert_eq!(trouble(&[Received, Accepted, Accepted, Accepted], true, 11), None);
    }
}
