//! Telling a process that is slow from one that will not answer.

use std::time::Duration;

use belfry_node::{
    Home,
    host::process::{self, State},
};

/// The process that has the home does not answer.
#[derive(Debug, thiserror::Error)]
#[error("{}; {}", self.cause(), self.fix())]
pub(crate) struct Stalled {
    pid: Option<i32>,
    is_suspended: bool,
}

/// How long the process that has the home may be silent, by what it is doing.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub(super) suspended: Duration,
    pub(super) asleep: Duration,
}

impl Patience {
    /// Before a request is sent. A node answers a ping whatever it is waiting for.
    pub(super) const AT_FIRST: Self = Self { suspended: BRIEF, asleep: SILENCE };
    /// In the middle of a wait, which should outlast Ctrl-Z and `bg`.
    pub(super) const LATER: Self = Self { suspended: SILENCE, asleep: SILENCE };
    /// For the lock, which a command keeps through a large read, and a node through its start.
    pub(super) const FOR_THE_LOCK: Self = Self { suspended: BRIEF, asleep: Duration::from_secs(30) };

    /// For a caller that has only so much time `left`.
    pub(super) fn at_most(self, left: Duration) -> Self {
        let left = left.max(BRIEF);
        Self { suspended: self.suspended.min(left), asleep: self.asleep.min(left) }
    }

    pub(super) fn allows(self, home: &Home, silence: Duration) -> Result<(), Stalled> {
        if silence < self.suspended {
            return Ok(());
        }
        let pid = home.holder().map(|holder| holder.pid);
        let state = pid.and_then(process::state);
        let limit = match state {
            Some(State::Running) => LONGEST_COMPUTATION,
            Some(State::Suspended) => self.suspended,
            Some(State::Asleep) | None => self.asleep,
        };
        if silence < limit {
            Ok(())
        } else {
            Err(Stalled { pid, is_suspended: state == Some(State::Suspended) })
        }
    }
}

impl Stalled {
    pub(crate) fn cause(&self) -> String {
        let which = self.pid.map(|pid| format!(", process {pid},")).unwrap_or_default();
        let how = if self.is_suspended { "is suspended, as by Ctrl-Z" } else { "does not answer" };
        format!("the Belfry that has this machine's data open{which} {how}")
    }

    pub(crate) fn fix(&self) -> String {
        match self.pid {
            Some(pid) if self.is_suspended => {
                format!("resume it with `fg` in its terminal, or `kill -CONT {pid}`")
            }
            Some(pid) => format!("check its disk, or end it with `kill -9 {pid}` and start it again"),
            None => {
                "resume `belfry up` with `fg` if it is suspended, or else end it and start it again".into()
            }
        }
    }
}

/// Asks the OS, and so does not wake an idle node.
pub(super) fn is_suspended(home: &Home) -> bool {
    home.holder().and_then(|holder| process::state(holder.pid)) == Some(State::Suspended)
}

/// Short enough that a command which tries several things still ends in a few seconds.
const BRIEF: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(5);
/// A node has one thread, so it answers no ping while it makes a large list on a busy machine.
const LONGEST_COMPUTATION: Duration = Duration::from_mins(2);
