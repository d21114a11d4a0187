//! The way to this machine's actions: the node's socket, or else the same engine in this process.
//!
//! That engine is open for one action at a time, so no command can hold the home while it waits for something else.

pub(crate) mod courier;
mod socket;
mod stall;
mod visit;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use belfry_node::{
    Home, HomeLock,
    actions::{Action, Caller, Fault},
    engine::Event,
    serve::Briefly,
};
use serde_json::value::{RawValue, to_raw_value};

pub(crate) use self::stall::Stalled;
use self::{socket::Socket, stall::Patience, visit::Visit};

/// A failed action is an error that downcasts to its [`Fault`], or to [`Stalled`] if nothing answered.
pub(crate) struct Client {
    home: Home,
    caller: Caller,
    socket: Option<Socket>,
    /// Dropped after the socket, which leads to it.
    visit: Option<Visit>,
}

/// Who has the home.
pub(crate) enum Claim {
    Node(Socket),
    Ours(HomeLock),
}

/// A process that has one of these belongs to an agent's chat, and the first that is set names its row.
pub(crate) const CHAT_VARIABLES: [&str; 5] = [
    "BELFRY_WORK_ID",
    "ADE_CHAT_SESSION_ID",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
    "GEMINI_SESSION_ID",
];

impl Client {
    pub(crate) fn new(home: Home) -> Self {
        let caller = if chat_id().is_some() { Caller::Agent } else { Caller::Person };
        Self { home, caller, socket: None, visit: None }
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    pub(crate) fn run<A: Action>(&mut self, action: A) -> Result<A::Output> {
        self.run_within(action, Duration::MAX)
    }

    /// For an action that has a `timeout` of its own, which a stalled node would not keep.
    pub(crate) fn run_within<A: Action>(&mut self, action: A, timeout: Duration) -> Result<A::Output> {
        let output = self.call_by(A::NAME, to_raw_value(&action)?, Instant::now().checked_add(timeout))?;
        serde_json::from_str(output.get())
            .context("the running node is another version of Belfry; restart it")
    }

    pub(crate) fn call(&mut self, method: &str, params: Box<RawValue>) -> Result<Box<RawValue>> {
        self.call_by(method, params, None)
    }

    /// Whether a node other than this process is listening.
    pub(crate) fn node_is_running(&mut self) -> Result<bool> {
        if let Claim::Node(socket) = self.door()? {
            self.socket = Some(socket);
        }
        Ok(self.socket.is_some() && self.visit.is_none())
    }

    /// For a command that needs the relay: if the node is stopped, runs it until this client is dropped.
    pub(crate) fn online(&mut self) -> Result<&mut Self> {
        match self.door()? {
            Claim::Node(socket) => self.socket = Some(socket),
            Claim::Ours(lock) => self.visit = Some(Visit::start(lock)?),
        }
        Ok(self)
    }

    /// Runs `check` now and after each change that `matters`, until it gives a value or `timeout` passes. It
    /// outlasts restarts of the node, and works without one.
    pub(crate) fn wait_for<T>(
        &mut self,
        timeout: Option<Duration>,
        matters: impl Fn(&Event) -> bool,
        mut check: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        loop {
            let mut watch = self.watch().ok();
            loop {
                match check(self) {
                    Ok(None) => {}
                    Err(error) if error.is::<socket::NodeLost>() => break,
                    done => return done,
                }
                let Some(watch) = &mut watch else { break };
                match watch.next_that(&matters, deadline) {
                    Ok(true) => {}
                    Err(error) if error.is::<Stalled>() => return Err(error),
                    Ok(false) | Err(_) => break,
                }
            }
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(None);
            }
            self.release();
            sleep(STOPPED_NODE_POLL);
        }
    }

    /// A second connection, which hears of every change from now on.
    pub(crate) fn watch(&self) -> Result<Socket> {
        let Claim::Node(mut socket) = find(&self.home)? else {
            bail!("the node is not running; start it with `belfry up`");
        };
        socket.call("watch", RawValue::NULL, self.caller, None)?;
        Ok(socket)
    }

    /// Hangs up on the node. The next action finds it afresh.
    pub(crate) fn release(&mut self) {
        self.socket = None;
    }

    fn call_by(
        &mut self,
        method: &str,
        params: Box<RawValue>,
        deadline: Option<Instant>,
    ) -> Result<Box<RawValue>> {
        match self.door()? {
            Claim::Node(mut socket) => {
                let outcome = socket.call(method, &params, self.caller, deadline);
                // On a connection that has failed, a late reply would be taken for the next call's.
                if outcome.as_ref().err().is_none_or(anyhow::Error::is::<Fault>) {
                    self.socket = Some(socket);
                }
                outcome
            }
            Claim::Ours(lock) => tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
                let mut engine = Briefly::open(lock).await?;
                let reply = engine.call(self.caller, method, params).await;
                // The reply has followed its commit, so a failure here loses nothing.
                let _ = engine.close().await;
                Ok(reply.map_err(Fault::from)?)
            }),
        }
    }

    fn door(&mut self) -> Result<Claim> {
        match self.socket.take() {
            Some(socket) => Ok(Claim::Node(socket)),
            None => find(&self.home),
        }
    }
}

/// The id of the chat that this process belongs to.
pub(crate) fn chat_id() -> Option<String> {
    CHAT_VARIABLES.iter().find_map(|name| std::env::var(name).ok().filter(|id| !id.is_empty()))
}

/// For a command that wants the home itself. A node that has it and does not answer is an error.
pub(crate) fn claim(home: &Home) -> Result<Claim> {
    loop {
        let mut claim = find(home)?;
        let Claim::Node(socket) = &mut claim else { return Ok(claim) };
        match socket.ping(Patience::AT_FIRST) {
            // It was stopping.
            Err(error) if error.is::<socket::NodeLost>() => sleep(STOPPED_NODE_POLL),
            answered => return answered.map(|()| claim),
        }
    }
}

/// Waits out another command that has the home, or a node that is starting or stopping.
fn find(home: &Home) -> Result<Claim> {
    let began = Instant::now();
    loop {
        if let Some(socket) = Socket::connect(home)? {
            return Ok(Claim::Node(socket));
        } else if let Some(lock) = home.try_lock()? {
            return Ok(Claim::Ours(lock));
        }
        Patience::FOR_THE_LOCK.allows(home, began.elapsed())?;
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(25)));
    }
}

/// Unlike [`Client::node_is_running`], this neither waits for a node that is starting nor takes the lock from it.
pub(crate) fn is_listening(home: &Home) -> bool {
    matches!(Socket::connect(home), Ok(Some(_)))
}

/// With no node there is nobody to tell of a change, so a waiting command looks for itself.
const STOPPED_NODE_POLL: Duration = Duration::from_millis(200);
