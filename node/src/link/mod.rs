//! Connections to the relay: QUIC where it works, WebSocket where it does not, and trying again for ever.

mod join;
mod quic;
mod tls;
mod websocket;
mod wire;

use std::{fmt::Display, sync::Arc, time::Duration};

use belfry_sync_proto::{DeviceFrame, Refusal, RelayAddress, RelayFrame, encode};
use futures_util::SinkExt;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};

pub use self::{
    join::{admission, knock},
    wire::Wire,
};
use crate::engine::{Connection, Farewell, Transport};

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(
        "cannot reach the relay at {relay}: {cause}. Check that it is running, and that this network allows it"
    )]
    Unreachable { relay: String, cause: String },
    #[error("the connection to the relay was lost: {0}")]
    Lost(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the relay speaks another version of the protocol; upgrade Belfry on {0}")]
    OtherVersion(&'static str),
    #[error("the other machine declined: {0}")]
    Declined(String),
}

impl LinkError {
    fn lost(cause: impl Display) -> Self {
        Self::Lost(cause.to_string())
    }
}

pub(crate) enum LinkEvent {
    /// Frames go in the sender, whose depth the engine bounds. Dropping it hangs up.
    Up(Connection, mpsc::UnboundedSender<DeviceFrame>),
    Frame(RelayFrame),
    Down(String),
}

/// Keeps a connection open until `events` is closed. It dials `dial`, and reports it as `relay`: the host of an
/// embedded relay reaches it on loopback, whatever address the others use.
pub(crate) async fn maintain(
    relay: RelayAddress,
    dial: RelayAddress,
    events: mpsc::Sender<LinkEvent>,
    hurry: Arc<Notify>,
) {
    let (mut backoff, mut upgraded) = (Backoff::up_to(LONGEST_PAUSE), None);
    while !events.is_closed() {
        let began = Instant::now();
        let wire = match upgraded.take() {
            Some(wire) => Ok(wire),
            None => Wire::open(&dial).await,
        };
        let outcome = match wire {
            Ok(mut wire) => {
                wire.connection.relay = relay.clone();
                if relay != dial {
                    // The hello names the relay, and a public one does not know itself by a loopback address.
                    wire.connection.host.clone_from(&relay.hosts[0]);
                }
                let is_fallback = wire.connection.transport == Transport::WebSocket;
                let outcome = tokio::select! {
                    outcome = carry(wire, &events) => outcome,
                    quic = await_quic(&dial), if is_fallback => {
                        upgraded = Some(quic);
                        continue;
                    }
                };
                if began.elapsed() > LONGEST_PAUSE {
                    backoff = Backoff::up_to(LONGEST_PAUSE);
                }
                outcome
            }
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            let _ = events.send(LinkEvent::Down(error.to_string())).await;
        }
        sleep(SHORTEST_PAUSE).await;
        let _ = timeout(backoff.next(), hurry.notified()).await;
    }
}

/// Returns once the former relay has the notice, or will never take it.
pub(crate) async fn say(farewell: Farewell) {
    let attempt = async || {
        let mut wire = Wire::open(&farewell.relay).await?;
        for frame in farewell.frames(&wire.challenge, &wire.connection.host) {
            wire.send(&frame).await?;
        }
        loop {
            match wire.receive().await? {
                RelayFrame::Refused(refusal) if Farewell::is_ended_by(&refusal) => return Ok(()),
                RelayFrame::Refused(refusal) => return Err(LinkError::from(refusal)),
                _ => {}
            }
        }
    };
    let mut backoff = Backoff::up_to(LONGEST_SIDE_PAUSE);
    while let Err(error) = attempt().await {
        tracing::debug!(%error, "could not tell the former relay of the move");
        sleep(backoff.next()).await;
    }
}

/// Passes frames both ways until the engine hangs up, the relay refuses, or the connection fails.
async fn carry(wire: Wire, events: &mpsc::Sender<LinkEvent>) -> Result<(), LinkError> {
    let Wire { connection, challenge, pipe: wire::Pipe { mut outgoing, mut incoming } } = wire;
    let (sender, mut frames) = mpsc::unbounded_channel();
    let write = async {
        let mut is_open = true;
        while let Some(frame) = frames.recv().await {
            // After a failed write, the read tells why: it may yet bring a refusal.
            is_open = is_open && outgoing.send(encode(&frame).into()).await.is_ok();
        }
        Ok(())
    };
    let read = async {
        let _ = events.send(LinkEvent::Up(connection, sender)).await;
        let _ = events.send(LinkEvent::Frame(RelayFrame::Challenge(challenge))).await;
        loop {
            let frame = wire::next_frame(&mut incoming).await?;
            let is_last = matches!(frame, RelayFrame::Refused(_));
            if events.send(LinkEvent::Frame(frame)).await.is_err() || is_last {
                return Ok(());
            }
        }
    };
    tokio::select! {
        outcome = write => outcome,
        outcome = read => outcome,
    }
}

async fn await_quic(relay: &RelayAddress) -> Wire {
    let mut backoff = Backoff { pause: FIRST_QUIC_RETRY, longest: LONGEST_SIDE_PAUSE };
    loop {
        sleep(backoff.next()).await;
        if let Ok(wire) = Wire::open_over(relay, Transport::Quic).await {
            return wire;
        }
    }
}

/// Doubles up to a cap. The jitter keeps a restarted relay from being met by all its devices at once.
struct Backoff {
    pause: Duration,
    longest: Duration,
}

impl Backoff {
    fn up_to(longest: Duration) -> Self {
        Self { pause: Duration::from_millis(100), longest }
    }

    fn next(&mut self) -> Duration {
        let pause = self.pause.mul_f64(rand::random_range(0.5..1.0));
        self.pause = self.longest.min(self.pause * 2);
        pause
    }
}

/// Even when someone waits, so that a relay that keeps refusing is not dialled in a tight loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// A machine is back within this long of its network.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const FIRST_QUIC_RETRY: Duration = Duration::from_secs(4);
/// For what nobody waits on: a return to QUIC, or a farewell.
const LONGEST_SIDE_PAUSE: Duration = Duration::from_secs(300);
