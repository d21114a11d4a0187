//! What goes into the engine, and what comes out.

use std::{sync::Arc, time::Duration};

use belfry_sync_proto::{DeviceFrame, Key, RelayAddress, RelayFrame};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Changed, Thresholds,
    actions::{Caller, Reply},
};

/// What the engine is told of the computer that it runs on.
#[derive(Clone, Debug)]
pub struct Machine {
    pub default_name: String,
    pub platform: String,
    pub socket: String,
    pub storage_key: Key,
    pub birthplace: Birthplace,
    pub thresholds: Thresholds,
}

/// Where a home folder is, so that a copy of it can tell that it is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Birthplace {
    /// `None` where the OS's id cannot be read, as in a container, or on macOS with a short `PATH`.
    pub machine: Option<String>,
    pub path: String,
    pub inode: u64,
}

impl Birthplace {
    /// A home that was moved keeps its inode, and one restored from a backup keeps its path.
    pub(crate) fn is_same_home(&self, other: &Self) -> bool {
        let is_elsewhere =
            self.machine.as_ref().zip(other.machine.as_ref()).is_some_and(|(ours, theirs)| ours != theirs);
        !is_elsewhere && (self.path == other.path || self.inode == other.inode)
    }
}

/// The time and randomness of one step.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The wall clock, which may be wrong and may jump.
    pub now: Timestamp,
    /// A clock that only goes forward, for deadlines.
    pub uptime: Duration,
    pub seed: [u8; 32],
}

#[derive(Clone, Debug)]
pub enum Input {
    Call(Call),
    /// A connection is open. No output of the same step is meant for an earlier one.
    Connected(Connection),
    Frame(RelayFrame),
    /// The connection has ended, or could not be made, for this reason.
    Disconnected(String),
    /// The former relay has been told where the account went.
    FarewellSaid,
    /// The time that [`Engine::wake_at`](super::Engine::wake_at) gave has come.
    Tick,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Chosen by the caller, and repeated in the reply.
    pub id: u64,
    pub caller: Caller,
    pub method: String,
    pub params: Box<RawValue>,
}

#[derive(Clone, Debug)]
pub struct Connection {
    pub relay: RelayAddress,
    /// Which of the relay's hosts answered.
    pub host: String,
    pub transport: Transport,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Quic,
    WebSocket,
}

#[derive(Debug)]
pub enum Output {
    /// Comes only once the call's writes are durable.
    Reply(u64, Reply),
    /// May come while the commit is still under way.
    Send(DeviceFrame),
    /// Close the connection, and dial again after the usual pause.
    HangUp,
    /// Someone is waiting for a connection, so cut the pause short.
    Hurry,
    News(Arc<News>),
    /// Nothing has happened for a while, and the engine has freed its caches.
    Resting,
}

/// What one step has changed.
#[derive(Debug, Default)]
pub struct News {
    pub documents: Vec<Changed>,
    /// The same as watchers see it. Empty unless [`Engine::watched`](super::Engine::watched) is set.
    pub events: Vec<Event>,
    /// Whether the connection, the roster or who is online has changed.
    pub network: bool,
}

/// The params of a `changed` notification. The value is what a read would return, or `null` once it is gone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    pub kind: String,
    pub id: String,
    pub value: Box<RawValue>,
}

impl Event {
    pub(crate) fn new(kind: &str, id: &str, value: &impl Serialize) -> Self {
        let value = serde_json::value::to_raw_value(value).expect("an event is plain data");
        Self { kind: kind.to_owned(), id: id.to_owned(), value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_copy_is_another_home() {
        let is_same = |machine: Option<&str>, path: &str, inode| {
            let original = Birthplace { machine: Some("laptop".into()), path: "/home".into(), inode: 1 };
            original.is_same_home(&Birthplace { machine: machine.map(Into::into), path: path.into(), inode })
        };
        assert!(is_same(Some("laptop"), "/moved", 1));
        assert!(is_same(Some("laptop"), "/home", 2), "restored from a backup");
        assert!(is_same(None, "/home", 1), "the machine's id cannot be read");
        assert!(!is_same(Some("laptop"), "/copy", 2));
        assert!(!is_same(None, "/copy", 2));
        assert!(!is_same(Some("desktop"), "/home", 1));
    }
}
