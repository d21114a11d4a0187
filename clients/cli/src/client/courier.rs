//! For processes that must neither wait for the node nor lose what they have to tell it.

use std::{sync::mpsc, time::Instant};

use anyhow::{Context, Result};
use belfry_node::{
    Home,
    actions::{
        Action, Fault,
        work::{Record, Report},
    },
    serve::Spool,
};
use jiff::Timestamp;
use serde_json::value::to_raw_value;

use super::{Client, socket::Socket};

pub(crate) enum Sent {
    Delivered,
    /// With the reason why it was not delivered.
    Spooled(anyhow::Error),
}

/// Delivers a report of what happened `at` by the deadline, or else spools it. Fails if the report is refused.
pub(crate) fn send(home: &Home, report: Report, at: Timestamp, deadline: Instant) -> Result<Sent> {
    let record = Record { key: rand::random(), at, late: false, report };
    let params = to_raw_value(&record)?;
    let cause = match in_time(home, deadline, move |client| client.call(Record::NAME, params)) {
        Ok(_) => return Ok(Sent::Delivered),
        Err(cause) => cause,
    };
    match cause.downcast_ref::<Fault>().map(|fault| fault.code) {
        // The node has been running since before an upgrade, and knows only the report's own action.
        Some(Fault::UNKNOWN) => {
            let call = serde_json::to_value(&record.report)?;
            let method = call["method"].as_str().unwrap_or_default().to_owned();
            let params = to_raw_value(&call["params"])?;
            in_time(home, deadline, move |client| client.call(&method, params)).map(|_| Sent::Delivered)
        }
        None | Some(Fault::INTERNAL) => {
            Spool::of(home).put(record)?;
            if let Ok(Some(socket)) = Socket::connect(home) {
                let _ = socket.knock();
            }
            Ok(Sent::Spooled(cause))
        }
        Some(_) => Err(cause),
    }
}

/// Gives up on `work` at the deadline, whatever it is stuck on. It may still finish afterwards.
pub(crate) fn in_time<T: Send + 'static>(
    home: &Home,
    deadline: Instant,
    work: impl FnOnce(&mut Client) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (mut client, (sender, outcome)) = (Client::new(home.clone()), mpsc::channel());
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || sender.send(work(&mut client)))?;
    let wait = deadline.saturating_duration_since(Instant::now());
    outcome.recv_timeout(wait).ok().context("the node did not answer in time; `belfry doctor` says why")?
}

/// As much as a main thread has, since the engine may run on it.
const STACK_BYTES: usize = 8 << 20;
