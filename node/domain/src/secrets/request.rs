//! A private card that asks the person for a secret. Any device may answer, sealing the value to the asking
//! machine, which alone decides the outcome.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Edit, Fields, kinds::Filing, text};

pub const KIND: &str = "secretRequest";

pub const OPEN: &str = "open";
/// Waiting for the asking machine to take the answer.
pub const ANSWERED: &str = "answered";
pub const CLOSED: &str = "closed";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub name: String,
    pub project: Option<String>,
    pub reason: String,
    /// Whether a random value would do.
    pub generate: bool,
    /// Whether the asking machine has a value already.
    pub can_keep: bool,
    pub machine: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer<Sealed> {
    Save(Sealed),
    Keep,
    Decline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "SecretOutcome")]
pub enum Outcome {
    Saved,
    Kept,
    Declined,
    /// The asker stopped waiting.
    Withdrawn,
}

impl Request {
    pub fn read(fields: &Fields) -> Option<Self> {
        fields.get("request")
    }

    pub fn raise(mut self) -> Edit {
        self.reason = text::clip(&text::one_line(&self.reason), 500, 2000).into_owned();
        Edit::new().set("request", self)
    }
}

impl<Sealed: Serialize + DeserializeOwned> Answer<Sealed> {
    pub fn read(fields: &Fields) -> Option<Self> {
        fields.get("answer")
    }

    pub fn give(self, by: &str) -> Edit {
        Edit::new().set("answer", self).set("answeredBy", by)
    }
}

impl Outcome {
    pub fn read(fields: &Fields) -> Option<Self> {
        fields.get("outcome")
    }

    /// The sealed answer goes too, history and all, so that deleting the secret later leaves no copy.
    pub fn close(self) -> Edit {
        Edit::new().set("outcome", self).forget("answer")
    }
}

/// The device whose answer waits for the asking machine.
pub fn answerer(fields: &Fields) -> Option<String> {
    fields.get("answeredBy").filter(|_| shelf(fields) == ANSWERED)
}

/// Opens the card again after an answer that the asking machine could not use.
pub fn reopen() -> Edit {
    Edit::new().set("answer", None::<()>)
}

/// The HPKE label of an answer. It names the request, so that an answer cannot be moved to another.
pub fn label(id: &str) -> String {
    format!("belfry secret request {id}")
}

pub fn shelf(fields: &Fields) -> &'static str {
    if Outcome::read(fields).is_some() {
        CLOSED
    } else if Answer::<String>::read(fields).is_some() {
        ANSWERED
    } else {
        OPEN
    }
}

pub(crate) fn file(fields: &Fields) -> Filing {
    let rank = Request::read(fields).map_or(0, |request| request.created_at.as_microsecond());
    Filing { shelf: shelf(fields), rank, ..Filing::default() }
}
