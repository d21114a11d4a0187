//! What the account knows of a device beyond the roster, which the relay can read and so holds only keys.

use jiff::Timestamp;

use crate::{Edit, Fields, text};

/// One document for each device, under its id. It outlives the membership, so that old rows keep a name.
pub const KIND: &str = "device";
/// A viewer's latest commands and their results, under its id.
pub const COMMANDS_KIND: &str = "commands";

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: Option<String>,
    pub platform: Option<String>,
    pub registered_at: Option<Timestamp>,
}

impl Profile {
    pub fn read(fields: &Fields) -> Self {
        Self {
            name: fields.get("name"),
            platform: fields.get("platform"),
            registered_at: fields.get("registeredAt"),
        }
    }
}

/// How far a device has come since a machine added it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    /// Nothing is recorded of it yet.
    Unknown,
    /// Since this time.
    Awaited(Timestamp),
    Connected,
    /// A machine has also exchanged data with the account. A device that was never awaited counts as that.
    Joined,
}

impl Arrival {
    pub fn read(fields: &Fields) -> Self {
        let has = |key| fields.cell(key).is_some();
        match fields.get("awaitedSince") {
            _ if has("joined") => Self::Joined,
            _ if has("connected") => Self::Connected,
            Some(since) => Self::Awaited(since),
            None if has("registeredAt") => Self::Joined,
            None => Self::Unknown,
        }
    }
}

/// A device's name: one short line.
#[derive(Clone, Debug, PartialEq)]
pub struct Name(String);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a device's name cannot be empty")]
pub struct EmptyName;

impl Name {
    pub fn new(typed: &str) -> Result<Self, EmptyName> {
        Some(label(typed)).filter(|name| !name.is_empty()).map(Self).ok_or(EmptyName)
    }

    /// This name, numbered if another device has it, since names stand for ids on the command line.
    pub fn unique_among(self, taken: &[&str]) -> Self {
        let is_free = |name: &String| !taken.iter().any(|other| other.eq_ignore_ascii_case(name));
        let numbered = (2..).map(|number| format!("{}-{number}", self.0));
        Self(std::iter::once(self.0.clone()).chain(numbered).find(is_free).expect("the numbers never end"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub fn register(name: &Name, platform: &str, now: Timestamp) -> Edit {
    rename(name).set("platform", label(platform)).set("registeredAt", now)
}

pub fn expect(now: Timestamp) -> Edit {
    Edit::new().set("awaitedSince", now)
}

pub fn connect() -> Edit {
    Edit::new().set("connected", true)
}

pub fn join() -> Edit {
    Edit::new().set("joined", true)
}

pub fn rename(name: &Name) -> Edit {
    Edit::new().set("name", &name.0)
}

fn label(typed: &str) -> String {
    text::clip(&text::one_line(typed), 64, 256).into_owned()
}
