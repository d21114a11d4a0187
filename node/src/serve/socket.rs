//! JSON-RPC 2.0 on a Unix socket, one object a line. `docs/api.md` describes it.

use std::sync::Arc;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncWriteExt, BufWriter},
    net::{UnixListener, UnixStream, unix::OwnedWriteHalf},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinSet,
};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::{Handle, Lagged, Subscription, driver::CALLS_PER_STEP};
use crate::{
    actions::{Caller, Fault},
    engine::Event,
};

/// Holds the largest document, escaped.
pub const REQUEST_BYTES: usize = 8 << 20;

pub(super) async fn serve(listener: UnixListener, handle: Handle) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream, handle.clone()))),
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection on the socket");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

#[derive(Deserialize)]
struct Request {
    /// A request with none gets no reply.
    id: Option<Box<RawValue>>,
    method: String,
    params: Option<Box<RawValue>>,
    /// Set by a caller that belongs to a coding agent.
    #[serde(default)]
    agent: bool,
}

enum Outgoing {
    /// The permit is held until the reply is written, so a caller that does not read soon cannot write.
    Reply(Option<Box<RawValue>>, Result<Box<RawValue>, Fault>, OwnedSemaphorePermit),
    Watch(Subscription),
}

async fn converse(stream: UnixStream, handle: Handle) {
    let (reader, writer) = stream.into_split();
    let (outgoing, queue) = mpsc::unbounded_channel();
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), REQUEST_BYTES);
    let mut lines = FramedRead::new(reader, codec);
    let unanswered = Arc::new(Semaphore::new(2 * CALLS_PER_STEP));
    let read = async move {
        while let (Some(line), Ok(permit)) = (lines.next().await, unanswered.clone().acquire_owned().await) {
            let request = match line {
                Ok(line) if line.trim_ascii().is_empty() => continue,
                Ok(line) => parse(&line),
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    // The stream pauses once after an error, then skips the rest of the line.
                    lines.next().await;
                    let message = format!("a request may have at most {} MiB", REQUEST_BYTES >> 20);
                    Err(Fault { code: Fault::BAD_REQUEST, message })
                }
                Err(AnyDelimiterCodecError::Io(_)) => return,
            };
            match request {
                Err(fault) => _ = outgoing.send(Outgoing::Reply(Some(null()), Err(fault), permit)),
                Ok(Request { id, method, .. }) if method == "watch" => {
                    let _ = outgoing.send(Outgoing::Watch(handle.watch()));
                    let _ = outgoing.send(Outgoing::Reply(id, Ok(no_params()), permit));
                }
                // Answered here, so that it shows a node to be alive while its engine waits for the disk.
                Ok(Request { id, method, .. }) if method == "ping" => {
                    let _ = outgoing.send(Outgoing::Reply(id, Ok(no_params()), permit));
                }
                Ok(Request { id, method, params, agent }) => {
                    let (caller, outgoing) =
                        (if agent { Caller::Agent } else { Caller::Person }, outgoing.clone());
                    let respond = move |reply: crate::actions::Reply| {
                        let _ = outgoing.send(Outgoing::Reply(id, reply.map_err(Fault::from), permit));
                    };
                    handle.submit(caller, method, params.unwrap_or_else(no_params), Box::new(respond)).await;
                }
            }
        }
    };
    // The writer ends once the caller has stopped sending and has had every reply, or has gone.
    let write = write(BufWriter::with_capacity(WRITE_BUFFER, writer), queue);
    tokio::pin!(write);
    tokio::select! {
        _ = &mut write => {}
        () = read => drop(write.await),
    }
}

fn parse(line: &[u8]) -> Result<Request, Fault> {
    serde_json::from_slice(line).map_err(|error| Fault {
        code: if error.is_data() { Fault::BAD_REQUEST } else { Fault::PARSE },
        message: format!("not a JSON-RPC request: {error}"),
    })
}

async fn write(
    mut socket: BufWriter<OwnedWriteHalf>,
    mut queue: mpsc::UnboundedReceiver<Outgoing>,
) -> std::io::Result<()> {
    let (mut watching, mut line) = (None::<Subscription>, Vec::new());
    loop {
        line.clear();
        tokio::select! {
            biased;
            news = super::driver::if_any(watching.as_mut().map(Subscription::next)) => match news {
                Ok(news) => news.events.iter().for_each(|event| Line::Changed(event).write(&mut line)),
                Err(Lagged) => Line::Lagged.write(&mut line),
            },
            outgoing = queue.recv() => match outgoing {
                Some(Outgoing::Reply(Some(id), outcome, _permit)) => Line::Reply(&id, &outcome).write(&mut line),
                Some(Outgoing::Reply(None, ..)) => {}
                Some(Outgoing::Watch(subscription)) => _ = watching.get_or_insert(subscription),
                None => return socket.flush().await,
            },
        }
        socket.write_all(&line).await?;
        if queue.is_empty() {
            socket.flush().await?;
        }
    }
}

enum Line<'a> {
    Reply(&'a RawValue, &'a Result<Box<RawValue>, Fault>),
    Changed(&'a Event),
    /// Changes were dropped because the watcher read too slowly.
    Lagged,
}

impl Line<'_> {
    fn write(&self, line: &mut Vec<u8>) {
        line.extend_from_slice(br#"{"jsonrpc":"2.0""#);
        match self {
            Self::Reply(id, outcome) => {
                member(line, "id", id);
                match outcome {
                    Ok(result) => member(line, "result", result),
                    Err(fault) => member(line, "error", fault),
                }
            }
            Self::Changed(event) => {
                member(line, "method", &"changed");
                member(line, "params", event);
            }
            Self::Lagged => member(line, "method", &"lagged"),
        }
        line.extend_from_slice(b"}\n");
    }
}

fn member(line: &mut Vec<u8>, name: &str, value: &impl Serialize) {
    line.extend([b",\"", name.as_bytes(), b"\":"].into_iter().flatten());
    serde_json::to_writer(line, value).expect("a reply is plain data");
}

fn null() -> Box<RawValue> {
    RawValue::NULL.to_owned()
}

fn no_params() -> Box<RawValue> {
    RawValue::from_string("{}".into()).expect("an empty object is JSON")
}

const WRITE_BUFFER: usize = 64 << 10;
/// Accepting fails when the process is out of files, and would fail again at once.
const ACCEPT_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);
