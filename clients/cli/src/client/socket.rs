//! One blocking connection to a running node. It waits as long as the node answers pings, and no longer.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use belfry_node::{
    Home,
    actions::{Action, Caller, Fault, presence},
    engine::Event,
    serve::REQUEST_BYTES,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use socket2::{Domain, SockAddr, Type};

use super::stall::{self, Patience, Stalled};

pub(crate) struct Socket {
    home: Home,
    stream: BufReader<UnixStream>,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error("the node stopped before it answered; `belfry status` shows whether it is back")]
pub(crate) struct NodeLost;

impl Socket {
    /// `None` if no node is listening, or if one has so many connections waiting that it can take no more.
    pub(super) fn connect(home: &Home) -> Result<Option<Self>> {
        let path = home.socket()?;
        let connect = || {
            let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
            socket.set_write_timeout(Some(TICK))?;
            socket.connect(&SockAddr::unix(&path)?)?;
            io::Result::Ok(UnixStream::from(socket))
        };
        match connect() {
            Ok(stream) => {
                Ok(Some(Self { home: home.clone(), stream: BufReader::new(stream), line: Vec::new() }))
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) if is_timeout(&error) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot connect to {}", path.display())),
        }
    }

    /// Past the `deadline`, a node that is silent gets only a moment more.
    pub(super) fn call(
        &mut self,
        method: &str,
        params: &RawValue,
        caller: Caller,
        deadline: Option<Instant>,
    ) -> Result<Box<RawValue>> {
        let request = Request { jsonrpc: "2.0", id: CALL, method, params, agent: caller == Caller::Agent };
        // Params that were typed may span lines, and outside a string a line break means nothing.
        let line = serde_json::to_string(&request)?.replace('\n', " ") + "\n";
        if line.len() > REQUEST_BYTES {
            let message = format!("that is too large: a request may have {} MiB", REQUEST_BYTES >> 20);
            return Err(Fault { code: Fault::BAD_REQUEST, message }.into());
        }
        // Or a node that is resumed would carry out a command that has long since failed.
        self.ping(Patience::AT_FIRST.at_most(left(deadline)))?;
        self.send(&line)?;
        self.reply(deadline).map_err(|error| match error.is::<Stalled>() {
            true => error.context("the request was sent, and may yet be carried out"),
            false => error,
        })
    }

    /// Has the node look in the spool when it next runs, as it does before any call. This waits for nothing.
    pub(super) fn knock(mut self) -> io::Result<()> {
        self.stream.get_mut().write_all(format!("{{\"method\":\"{}\"}}\n", presence::Show::NAME).as_bytes())
    }

    /// The next change on a watching connection, or `None` if some were dropped because it read too slowly.
    pub(crate) fn next_event(&mut self) -> Result<Option<Event>> {
        Ok(self.notification(None)?.and_then(|message| message.params))
    }

    /// Returns after a change that matters or may have, or with `false` at the deadline.
    pub(super) fn next_that(
        &mut self,
        matters: impl Fn(&Event) -> bool,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let mut has_mattered = false;
        // Whatever has arrived is taken too, so that one check serves a whole burst.
        while !has_mattered || !self.stream.buffer().is_empty() {
            let until = if has_mattered { Some(Instant::now() + TICK) } else { deadline };
            let Some(message) = self.notification(until)? else { break };
            has_mattered |= message.params.is_none_or(|event| matters(&event));
        }
        Ok(has_mattered)
    }

    fn reply(&mut self, deadline: Option<Instant>) -> Result<Box<RawValue>> {
        loop {
            match self.receive(QUIET.min(left(deadline)).max(TICK))? {
                Some(Message { id: Some(PING), .. } | Message { method: Some(_), .. }) => {}
                Some(Message { error: Some(fault), .. }) => return Err(fault.into()),
                Some(Message { result, .. }) => return Ok(result.unwrap_or_default()),
                None => self.ping(Patience::LATER.at_most(left(deadline)))?,
            }
        }
    }

    /// `None` at the deadline.
    fn notification(&mut self, deadline: Option<Instant>) -> Result<Option<Message>> {
        while let Some(wait) = Some(left(deadline)).filter(|left| !left.is_zero()) {
            match self.receive(wait.min(QUIET))? {
                Some(message) if message.method.is_some() => return Ok(Some(message)),
                None if stall::is_suspended(&self.home) => {
                    self.ping(Patience::LATER.at_most(left(deadline)))?
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Returns at any sign of life, and leaves it to be read. An older node answers with an error, which will do.
    pub(super) fn ping(&mut self, patience: Patience) -> Result<()> {
        self.send(&format!("{{\"id\":{PING},\"method\":\"ping\"}}\n"))?;
        self.stream.get_ref().set_read_timeout(Some(TICK)).map_err(|_| NodeLost)?;
        self.persist(patience, |stream| stream.fill_buf().map(<[u8]>::len)).map(drop)
    }

    fn send(&mut self, line: &str) -> Result<()> {
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let written = self.persist(Patience::LATER, |stream| stream.get_mut().write(rest))?;
            rest = &rest[written..];
        }
        Ok(())
    }

    /// Repeats a read or a write that times out, until it moves some bytes or patience ends.
    fn persist(
        &mut self,
        patience: Patience,
        mut attempt: impl FnMut(&mut BufReader<UnixStream>) -> io::Result<usize>,
    ) -> Result<usize> {
        let (began, mut verdict) = (Instant::now(), Ok(()));
        loop {
            match attempt(&mut self.stream) {
                Ok(bytes @ 1..) => return Ok(bytes),
                // The verdict waits for one more attempt, since a node that has just answered is asleep too.
                Err(error) if is_timeout(&error) => verdict?,
                Ok(0) | Err(_) => return Err(NodeLost.into()),
            }
            verdict = patience.allows(&self.home, began.elapsed());
        }
    }

    /// `None` if the node is silent for as long as `wait`.
    fn receive(&mut self, wait: Duration) -> Result<Option<Message>> {
        // On macOS this fails once the node has hung up, and what it sent before can still be read.
        let _ = self.stream.get_ref().set_read_timeout(Some(wait));
        match self.stream.read_until(b'\n', &mut self.line) {
            Ok(_) => Ok(Some(serde_json::from_slice(&std::mem::take(&mut self.line)).map_err(|_| NodeLost)?)),
            Err(error) if is_timeout(&error) => Ok(None),
            Err(_) => Err(NodeLost.into()),
        }
    }
}

#[derive(Serialize)]
struct Request<'a> {
    jsonrpc: &'a str,
    id: u32,
    method: &'a str,
    params: &'a RawValue,
    agent: bool,
}

#[derive(Deserialize)]
struct Message {
    id: Option<u32>,
    method: Option<String>,
    params: Option<Event>,
    result: Option<Box<RawValue>>,
    error: Option<Fault>,
}

fn left(deadline: Option<Instant>) -> Duration {
    deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
}

/// A wait with a time limit is also interrupted when this process is itself suspended and resumed.
fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

const PING: u32 = 0;
const CALL: u32 = 1;
/// How often a node that owes an answer is looked at.
const TICK: Duration = Duration::from_millis(125);
/// How long a wait goes on before it makes sure of the node.
const QUIET: Duration = Duration::from_secs(2);
